"""A verdict is earned: no failure becomes a pass, and no false claim is proven."""

import json
import sys
from pathlib import Path

import pytest
from support import command
from support.checkouts import commit, git, write
from support.reviews import (
    BUGGY,
    CHECK,
    CLAMP,
    CORRECT,
    PROMISE,
    PYTHON,
    REPRODUCTION,
    by_phase,
    finding,
    found,
    quote,
    raises,
    review,
    run,
    standings,
    to_all,
    verdict,
)

import rebut

AGREES, REFUTES = to_all("agree"), to_all("refute")
each_effort = pytest.mark.parametrize("effort", ["standard", "thorough"])


def judged(*claims, answer=AGREES, **options):
    """The first seat raises the claims, and the others answer them all alike."""
    others = by_phase(challenge=answer)
    agents = [by_phase(raises(*claims)), others, others]
    return review(agents, **({"paths": ()} if "base" in options else {}) | options)


def change(shop, before, after):
    commit(shop, before)
    for path in before.keys() - after.keys():
        (shop / path).unlink()
    write(shop, after)


def test_a_fix_that_makes_the_run_pass_is_a_control_and_the_report_shows_it():
    result = judged(finding(REPRODUCTION, fix=CLAMP), answer=REFUTES)
    [fault] = result.details["findings"]
    assert (fault["standing"], fault["control"], fault["fix"]["result"]) == ("proven", "fix", "verified")
    assert fault["fix"]["edits"] == CLAMP
    for report in (result.text, Path(result.record, "report.md").read_text()):
        assert "+    return max(0, sum(prices) - discount)" in report


def test_a_run_that_passes_on_the_base_is_a_regression_and_needs_no_other_requirement(shop):
    change(shop, {"shop.py": CORRECT}, {"shop.py": BUGGY})
    result = judged(finding(REPRODUCTION, violates="base"), answer=REFUTES, base="main")
    assert found(result, "standing", "control") == [("proven", "base")]


def edit(path, old, new):
    return [{"path": path, "old": old, "new": new}]


@pytest.mark.parametrize(
    ("fix", "why"),
    [
        (edit("shop.py", "- discount", "- discount + 1"), "still fails"),
        (edit("shop.py", "no such text", "x"), "is not in shop.py"),
        (edit("shop.py", "prices", "costs"), "more than once"),
        (edit("try_it.py", "", "pass"), "the run's own file"),
        (edit("tests/test_shop.py", "", "pass"), "may not edit the test"),
        (edit("../shop.py", "", "pass"), "inside the project"),
        (edit("shop/__init__.py", "", "total = lambda *_: 0"), "never runs the accused code"),
    ],
)
def test_a_fix_that_does_not_fix_the_code_is_no_control(fix, why):
    [fault] = judged(finding(REPRODUCTION, fix=fix), answer=REFUTES).details["findings"]
    assert (fault["standing"], fault["control"], fault["fix"]["result"]) == ("unresolved", None, "fails")
    assert why in fault["fix"]["why"]


def test_a_fix_that_breaks_a_guard_hints_that_the_behaviour_is_intended():
    guard = f"{PYTHON} -c 'from shop import total; assert total([1], 3) == -2'"
    other = by_phase(challenge=REFUTES)
    result = review([by_phase(raises(finding(REPRODUCTION, fix=CLAMP))), other], guards=[guard])
    [fault] = result.details["findings"]
    assert (fault["standing"], fault["fix"]["result"]) == ("unresolved", "breaks_guards")
    assert "the behaviour may be intended" in other.briefs[1].prompt


@pytest.mark.ci
def test_a_fix_is_not_blamed_for_a_guard_that_fails_without_it_too(shop):
    write(shop, {"test_shop.py": "def test_all():\n    assert False\n"})
    result = review(
        [by_phase(raises(finding(REPRODUCTION, fix=CLAMP)))], guards=[f"{sys.executable} -m pytest -q"]
    )
    [guard], [fault] = result.details["guards"], result.details["findings"]
    assert (guard["result"], fault["fix"]["result"]) == ("failed", "verified")


NO_COUPON = 'def total(prices, coupon=None):\n    """A coupon takes 10 off."""\n    return sum(prices)\n'
WRONG_COUPON = NO_COUPON.replace("sum(prices)", "sum(prices) + (10 if coupon else 0)")
COUPON_RUN = run("from shop import total\nassert total([50], 'x') == 40, 'no discount'\n", "no discount")


def test_a_bug_in_a_new_feature_is_not_preexisting_although_the_base_fails_alike(shop):
    change(shop, {"shop.py": NO_COUPON}, {"shop.py": WRONG_COUPON})
    claim = finding(COUPON_RUN, accused=quote("(10 if coupon else 0)"), violates=quote("takes 10 off", 2))
    assert verdict(judged(claim, base="main")) == ("RISKY", "HIGH", 1)


@pytest.mark.parametrize(
    ("violates", "answer", "standing"),
    [
        (quote("takes 10 off", 2), AGREES, "preexisting"),
        (quote("takes 10 off", 2), to_all("agree", preexisting=False), "proven"),
        (quote("COUPON = 10", 6), AGREES, "proven"),
        (quote("Honour coupons", 1, "(intent)"), AGREES, "proven"),
        ("question", AGREES, "proven"),
    ],
    ids=["all is old", "a seat contests the label", "a new requirement", "the stated intent", "the question"],
)
def test_old_lines_are_excused_only_under_an_old_requirement(shop, violates, answer, standing):
    commit(shop, {"shop.py": NO_COUPON})
    git(shop, "switch", "--quiet", "--create", "work")
    write(shop, {"shop.py": NO_COUPON + "\n\nCOUPON = 10\n"})
    git(shop, "commit", "--quiet", "--all", "--message", "Honour coupons")
    claim = finding(COUPON_RUN, accused=quote("return sum(prices)"), violates=violates)
    assert standings(judged(claim, answer=answer, base="main")) == {"F1": standing}


GREP = {"kind": "run", "command": "! grep 'max(0' shop.py", "shows": "max(0"}


@pytest.mark.parametrize("base", [{}, {"base": "main"}], ids=["alone", "with a base"])
@pytest.mark.parametrize(
    "fake", [run("from shop import total\nassert 1 == 2\n", "AssertionError"), GREP], ids=["false", "grep"]
)
def test_a_run_that_shows_nothing_of_the_code_is_never_proven_over_a_refutation(shop, fake, base):
    write(shop, {"shop.py": CORRECT})
    claim = finding(fake, fix=edit("shop.py", "max(0", "max(+0"))
    assert standings(judged(claim, answer=REFUTES, **base)) == {"F1": "unresolved"}


def test_a_search_of_the_source_proves_nothing_even_if_all_agree(shop):
    write(shop, {"shop.py": CORRECT})
    [fault] = judged(finding(GREP)).details["findings"]
    assert (fault["standing"], "never runs it" in fault["evidence"][0]["why"]) == ("upheld", True)


MEAN = 'def mean(values):\n    """The mean of any list."""\n    return sum(values) / len(values)\n'


def crash(argument, error, severity):
    fields = {"accused": quote("sum(values) / len(values)"), "violates": quote("The mean of any list", 2)}
    shown = run(f"from shop import mean\nmean({argument})\n", error)
    return finding(shown, claim=f"mean({argument}) raises {error}.", severity=severity, **fields)


@pytest.mark.ci
@each_effort
def test_two_bugs_on_one_line_are_two_findings_and_a_waiver_covers_one(shop, effort):
    write(shop, {"shop.py": MEAN})
    claims = crash("None", "TypeError", "major"), crash("[]", "ZeroDivisionError", "critical")
    agents = [*(by_phase(raises(claim), AGREES) for claim in claims), by_phase(challenge=AGREES)]
    result = review(agents, effort=effort)
    assert found(result, "id", "severity") == [("F2", "critical"), ("F1", "major")]
    assert len(set(found(result, "fingerprint"))) == 2
    assert rebut.waive(result.id, "F1", reason="Never None.").outcome == "RISKY"
    again = review(agents, effort=effort, paths=["."])
    assert found(again, "severity", "standing") == [("critical", "proven"), ("major", "waived")]


def test_a_fault_takes_the_rating_of_two_seats_and_the_report_shows_the_others():
    ratings = ("major", "critical", "critical")
    result = review(
        [by_phase(raises(finding(REPRODUCTION, severity=word)), AGREES) for word in ratings],
    )
    assert found(result, "severity") == [("critical",)]
    assert "major by pro" in result.text
    assert "critical by con" in result.text


def test_a_check_that_fails_is_put_to_its_seat_and_rules_out_safe():
    checker = by_phase({"checks": [run("from shop import total\nassert total([1], 5) == 0\n")]})
    assert review([checker, by_phase(), by_phase()]).outcome == "NEEDS_HUMAN"
    assert "Your check C1 failed" in checker.briefs[1].task


@pytest.mark.parametrize("guard", ["pytset -q", f"{PYTHON} -c 'open(\"missing.cfg\")'"])
def test_a_guard_that_cannot_run_allows_no_pass(guard):
    assert review(guards=[guard]).exit_status == 3


def test_high_needs_a_passing_run_for_each_changed_source_file_and_the_rest_are_named(shop):
    write(shop, {"shop.py": CORRECT, "tax.py": "RATE = 2\n", "README.md": "A shop.\n"})
    partly = review([by_phase({"checks": [CHECK]})], paths=(), base="main", effort="quick")
    assert (verdict(partly), partly.details["untouched"]) == (("SAFE", "MEDIUM", 0), ["tax.py"])
    assert "No run touched: tax.py" in partly.conclusion
    both = {"checks": [CHECK, run("import tax\nassert tax.RATE == 2\n")]}
    assert verdict(review([by_phase(both)], paths=(), base="main", effort="quick", again=True))[1] == "HIGH"


def test_conflict_markers_allow_no_pass(shop):
    write(shop, {"shop.py": f"<<<<<<< HEAD\n{BUGGY}=======\n{CORRECT}>>>>>>> theirs\n"})
    result = review([by_phase({}, {})], paths=(), base="main")
    assert (result.outcome, "conflict markers: shop.py" in result.reason) == ("NEEDS_HUMAN", True)


@pytest.mark.parametrize(
    "accused",
    [quote("def sum_up(", 1), quote("def total(", 1), quote("import total", 1, "till.py")],
    ids=["the new name", "the removed name", "the caller"],
)
def test_a_rename_that_breaks_an_unchanged_caller_can_be_proven(shop, accused):
    caller = {"till.py": "from shop import total\n"}
    change(shop, {"shop.py": CORRECT} | caller, {"shop.py": CORRECT.replace("total", "sum_up")} | caller)
    claim = finding(run("import till\n", "ImportError"), accused=accused, violates="base")
    assert found(judged(claim, base="main"), "standing", "control") == [("proven", "base")]


def test_a_removed_line_can_be_accused_at_the_place_where_it_was(shop):
    guarded = BUGGY.replace("    return", "    if discount > sum(prices):\n        return 0\n    return")
    change(shop, {"shop.py": "import os\nimport re\n" + guarded}, {"shop.py": BUGGY})
    result = judged(finding(REPRODUCTION, accused=quote("if discount > sum(prices):", 5)), base="main")
    assert found(result, "standing", "line") == [("proven", 3)]


def test_a_change_of_excluded_files_alone_runs_the_guards_and_asks_nobody(shop):
    write(shop, {"notes.txt": "Later.\n"})
    agent = by_phase()
    passed, failed = (
        rebut.verify(base="main", exclude=["notes.txt"], guards=[guard], agents=[agent])
        for guard in ("true", "test ! -e notes.txt")
    )
    assert (passed.exit_status, failed.exit_status, agent.briefs) == (0, 3, [])
    assert all(text in passed.conclusion for text in ("holds no code to judge", "notes.txt"))


def test_a_dry_run_shows_what_a_run_printed_here_and_on_the_base_and_each_corrected_line(shop):
    change(shop, {"shop.py": CORRECT}, {"shop.py": BUGGY})
    id = review(["open"], paths=(), base="main", effort="quick", detach=True).id
    printing = run("from shop import total\nprint('is', total([1], 5))\nassert total([1], 5) == 0\n", "is -4")
    turn = json.dumps(raises(finding(printing, violates=PROMISE | {"line": 9}, fix=CLAMP)))
    shown = command.rebut("say", id, "--as", "con", "--dry-run", stdin=turn).out
    rebut.cancel(id)
    here, base, fixed = shown.replace("with the fix: it passes", "on the base: it passes").split(
        "on the base: it passes"
    )
    assert ("is -4" in here, "is 0" in base, "is 0" in fixed) == (True, True, True)
    assert "The quote at shop.py:9 is on line 2" in shown
