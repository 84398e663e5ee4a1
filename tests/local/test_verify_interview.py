"""A verify whose seats are a scripted small model, with the real engine and sandbox."""

import subprocess

import pytest
from support.agents import Scripted
from support.respondents import Small
from support.reviews import NOTHING, SIGN_OFF, finding, raises, standings, verdict

import rebut
from rebut.formats.verify.interview import trials

CORRECT = '''\
def total(prices, discount):
    """The sum of the prices, less the discount.

    >>> total([2, 3], 1)
    4
    >>> total([1], 5)
    0
    """
    return max(0, sum(prices) - discount)
'''
BODY = "return max(0, sum(prices) - discount)"
BUGGY = CORRECT.replace(BODY, "return sum(prices) - discount")
USUAL, CLAMPED = "assert total([2, 3], 1) == 4", "assert total([1], 5) == 0"
RISKY, UNDECIDED = ("RISKY", "HIGH", 1), ("NEEDS_HUMAN", "LOW", 3)


@pytest.fixture
def review(project):
    def review(files, *agents, question=None, paths=(".",), **options):
        for path, text in files.items():
            (project / path).parent.mkdir(parents=True, exist_ok=True)
            (project / path).write_text(text)
        return rebut.verify(question, paths, agents=agents, **{"debaters": 2} | options)

    return review


@pytest.mark.parametrize("debaters", [3, None])
def test_a_stated_result_that_fails_is_proven_once(review, debaters):
    model = Small(CLAMPED)
    result = review({"shop.py": BUGGY}, model, debaters=debaters)
    assert verdict(result) == RISKY
    [found] = result.details["findings"]
    assert found["claim"] == "`total([1], 5)` returns -4, but should return 0."
    assert (found["line"], found["violates"]["line"]) == (1, 6)
    asked = {text for phase, _, text in model.asked if phase == "evaluate"}
    assert (len(asked), any("sum(prices)" in text for text in asked)) == (3, False)
    rerun = subprocess.run(["bash", f"{result.record}/F1/run.sh"], capture_output=True, text=True)
    assert "returned -4" in rerun.stderr


def test_an_example_that_the_model_did_not_write_is_never_run(review):
    result = review({"shop.py": BUGGY}, Small(USUAL))
    assert (verdict(result), standings(result)) == (UNDECIDED, {})


def test_a_small_model_can_be_the_second_finder(review):
    assert (
        verdict(review({"shop.py": BUGGY}, Scripted(NOTHING, model="large"), Small(CLAMPED), debaters=None))
        == RISKY
    )


def test_a_wrong_guess_accuses_nobody(review):
    result = review({"shop.py": CORRECT}, Small("assert total([1], 5) == -4", "assert total() == 0", USUAL))
    assert (verdict(result), standings(result)) == (UNDECIDED, {})


def test_nothing_found_is_attacked_from_where_the_checks_stopped(review):
    model = Small(USUAL, later=[CLAMPED])
    assert verdict(review({"shop.py": BUGGY}, model, effort="thorough")) == RISKY
    [attack] = [text for phase, _, text in model.asked if phase == "challenge"]
    assert USUAL in attack


@pytest.mark.parametrize(
    ("body", "what"),
    [
        ("return 1 // 0", "raises ZeroDivisionError"),
        ("while True: pass", "does not return"),
        ("return object()", "returns <object object"),
    ],
)
def test_a_crash_and_a_hang_are_proven_too(review, monkeypatch, body, what):
    monkeypatch.setattr(trials, "CALL_SECONDS", 0.5)
    result = review({"shop.py": CORRECT.replace(BODY, body)}, Small(USUAL), Small())
    assert verdict(result) == RISKY
    assert what in result.details["findings"][0]["claim"]


@pytest.mark.parametrize(
    "files",
    [
        {"shop.js": "export const total = (prices) => prices.length;\n"},
        {"shop.py": "import no_such_package\n" + CORRECT},
        {"shop.py": CORRECT + "def broken(:\n"},
        {"shop.py": CORRECT + "class Cart:\n    pass\n"},
        {"shop.py": CORRECT.replace(BODY, "return open('/no/prices').read()")},
        {"shop.py": CORRECT.replace(BODY, "print(4)")},
    ],
)
def test_code_that_no_call_tested_is_neither_safe_nor_accused(review, files):
    result = review(files, Small(USUAL))
    assert (verdict(result), standings(result)) == (UNDECIDED, {})
    assert result.reason.endswith(f"clears nothing: {next(iter(files))}.")


def test_without_a_sandbox_no_call_is_asked_for(review, monkeypatch):
    monkeypatch.setenv("REBUT_SANDBOX", "none")
    model = Small(USUAL)
    assert verdict(review({"shop.py": CORRECT}, model)) == UNDECIDED
    assert not any("assert" in text for _, _, text in model.asked)


def test_a_larger_model_and_no_guard_can_clear_what_the_small_one_cannot(review):
    files = {"total.sh": "echo 4\n"}
    assert verdict(review(files, Small(), guards=["sh total.sh | grep 4"])) == UNDECIDED
    assert verdict(review(files, Small(), Scripted(NOTHING, SIGN_OFF), Small())) == ("SAFE", "LOW", 0)


def test_a_suspicion_from_reading_quotes_its_line_and_needs_a_person(review):
    line = "db.query(`SELECT ${name}`);"
    model = Small(words=("vulnerable", line))
    result = review({"pay.js": f"const db = open();\n{line}\n"}, model, question="Is SQL injected?")
    [found] = result.details["findings"]
    assert verdict(result) == UNDECIDED
    assert (found["standing"], found["line"], found["violates"]) == ("unresolved", 2, "question")


def test_it_answers_the_finding_of_a_larger_model(review):
    claimed = finding(violates=None)
    result = review(
        {"shop.py": BUGGY}, Small(words=["wrong"]), Scripted(raises(claimed), SIGN_OFF), Small(), Small()
    )
    assert [(said["seat"], said["stance"]) for said in result.details["findings"][0]["responses"]] == [
        ("pro", "doubt")
    ]


@pytest.mark.parametrize(
    ("path", "imports", "others"),
    [
        ("src/shop/sums.py", "from . import rates", ["src/shop/__init__.py", "src/shop/rates.py"]),
        ("shop/money/sums.py", "from shop import rates", ["shop/rates.py"]),
        ("my tools/add-up.py", "import rates", ["my tools/rates.py"]),
        ("shop/__init__.py", "import os", []),
    ],
)
def test_a_module_is_imported_as_its_project_would(review, path, imports, others):
    files = {path: f"{imports}\n{BUGGY}"} | dict.fromkeys(others, "")
    assert verdict(review(files, Small(CLAMPED), Small())) == RISKY


def test_the_users_question_can_state_the_result(review):
    files = {"shop.py": "def total(prices, discount):\n    return sum(prices) - discount\n"}
    result = review(files, Small(CLAMPED), question="Does total([1], 5) return 0?")
    assert (verdict(result), result.details["findings"][0]["violates"]) == (RISKY, "question")


def test_the_explorer_finds_the_file_that_the_question_is_about(review):
    files = {f"app/part{n}.py": "" for n in range(30)} | {
        "app/sums.py": CORRECT,
        "tests/test_discount.py": "",
    }
    result = review(files, Small(USUAL), question="Is the discount applied correctly?", paths=())
    assert (result.details["scope"], verdict(result)) == (["app/sums.py"], UNDECIDED)
