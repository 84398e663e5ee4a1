"""What a guard's result means for a pair."""

import sys

import pytest
from support import pairs
from support.agents import Scripted
from support.checkouts import write
from support.pairs import (
    ACCEPT,
    BUILD,
    DONE,
    FIX,
    UNITTEST,
    debate,
    decides,
    ending,
    go_on,
    provided,
    says,
    unit_tests,
    writes,
)
from support.reviews import BUGGY, CORRECT

OLD_FAILURE = "self.assertEqual('euro', 'dollar')"
REJECT = says("REJECT")
CLAMPED = "grep -q max shop.py"


def is_barred(change=FIX, guard=UNITTEST, **options):
    adversary = Scripted(ACCEPT, REJECT)
    result = debate([change], adversary, guards=[guard], max_rounds=1, **options)
    assert result.outcome == ("escalated" if result.details["guards"][0]["bars"] else "consensus")
    return result.outcome == "escalated"


def test_a_failing_guard_bars_every_accepting_verdict_until_it_passes(shop):
    builder = Scripted(BUILD, FIX)
    adversary = Scripted(says("TRIVIAL_ACCEPT"), provided("Clamp it."), REJECT, ACCEPT)
    result = debate(builder, adversary, guards=[f"{CLAMPED} || ! echo unclamped"])

    assert (ending(result), result.details["rounds"]) == (("consensus", "ACCEPT", 0), 2)
    assert all("is barred" in brief.rejected[0] for brief in adversary.briefs[1:3])
    assert "unclamped: passed." in result.conclusion
    assert "| unclamped" in builder.briefs[1].prompt


def test_guards_run_on_the_edits_of_a_seat_that_ran_out_of_tries(shop):
    def breaks_it(brief, workspace):
        workspace.write("shop.py", BUGGY)
        return "no turn"

    write(shop, {"shop.py": CORRECT})
    result = debate([breaks_it], [ACCEPT], [decides("accept")], guards=[CLAMPED], escalation="tiebreaker")
    assert ending(result) == ("escalated", None, 3)


@pytest.mark.ci
@pytest.mark.parametrize("runner", [UNITTEST, f"{sys.executable} -m pytest -q"])
def test_a_failing_test_on_the_base_excuses_itself_and_no_other(project, runner):
    guard = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {runner}"
    pairs.shop(project, {"test_shop.py": unit_tests(currency=OLD_FAILURE, sums="assert total([1]) == 1")})
    assert not is_barred(writes({"notes.md": "Harmless.\n"}), guard)
    assert is_barred(FIX, guard)


@pytest.mark.ci
def test_a_test_that_fails_in_another_way_than_on_the_base_is_not_excused(project):
    pairs.shop(project, {"test_shop.py": unit_tests(sums="self.assertEqual(total([1]), 2)")})
    assert is_barred()


@pytest.mark.ci
def test_a_suite_in_which_no_test_passes_is_not_excused(project):
    pairs.shop(project, {"test_shop.py": unit_tests(currency=OLD_FAILURE)})
    assert is_barred()


@pytest.mark.ci
@pytest.mark.parametrize("guard", ["exit 1", f"{UNITTEST} && false", f"{UNITTEST} --failfast"])
def test_a_failure_that_named_tests_do_not_account_for_is_never_excused(project, guard):
    pairs.shop(project, {"test_shop.py": unit_tests(currency=OLD_FAILURE)})
    assert is_barred(guard=guard)


def test_a_change_that_removes_the_guards_program_fails_it(project):
    pairs.shop(project, {"check.sh": "true\n"})
    assert is_barred(writes({"check.sh": None}), "bash check.sh")


@pytest.mark.parametrize(
    ("guard", "cause"),
    [
        ("no-such-linter --strict", "no-such-linter: command not found"),
        (f"{pairs.PYTHON} -m no_such_runner", "No module named no_such_runner"),
        ("echo 'curl: (6) Could not resolve host: example.invalid'; exit 6", "needs the network"),
    ],
)
def test_a_guard_that_cannot_run_stops_the_debate_with_the_cause(shop, guard, cause):
    adversary = Scripted(ACCEPT)
    result = debate([FIX], adversary, guards=[guard])
    assert (result.status, result.exit_status, adversary.briefs) == ("interrupted", 4, [])
    assert cause in result.reason


def test_with_no_sandbox_a_guard_stops_the_debate_and_runs_once_there_is_one(shop, monkeypatch):
    monkeypatch.setenv("REBUT_SANDBOX", "none")
    stopped = debate([FIX], [ACCEPT], guards=[CLAMPED])
    assert "no sandbox" in stopped.reason
    monkeypatch.delenv("REBUT_SANDBOX")
    assert ending(go_on(stopped, "resume", [DONE], [ACCEPT])) == ("consensus", "ACCEPT", 0)


def test_a_mistyped_guard_can_be_replaced_and_the_builders_turn_is_kept(shop):
    stopped = debate([FIX], [ACCEPT], guards=["gerp -q max shop.py"])
    assert f"rebut continue {stopped.id} --resume --guard CMD" in stopped.reason
    builder = Scripted(DONE)
    result = go_on(stopped, "resume", builder, [ACCEPT], guards=[CLAMPED])
    assert (ending(result), builder.briefs) == (("consensus", "ACCEPT", 0), [])
    assert [run["guard"]["name"] for run in result.details["guards"]] == [CLAMPED]


def test_changed_code_that_no_guard_needs_is_named_to_the_adversary_and_the_user(shop):
    adversary = Scripted(ACCEPT)
    guard = f"{pairs.PYTHON} -c 'import shop; shop.total([1], 0)'"
    result = debate([writes({"shop.py": CORRECT, "fast.c": "int rate = 1;\n"})], adversary, guards=[guard])
    assert result.details["untouched"] == ["fast.c"]
    assert "say nothing of them: fast.c" in adversary.briefs[0].prompt
    assert "never ran the change to fast.c" in result.conclusion


def test_a_guard_leaves_the_users_files_alone(shop):
    assert not is_barred(guard="rm shop.py && touch litter")
    assert sorted(path.name for path in shop.glob("[!.]*")) == ["shop.py"]


@pytest.mark.ci
def test_a_lost_test_bars_an_acceptance_until_the_adversary_says_why_it_is_intended(project):
    tests = unit_tests(sums="self.assertEqual(total([1, 2]), 3)")
    pairs.shop(project, {"test_shop.py": tests, "test_other.py": unit_tests(other="pass")})
    explained = says("ACCEPT", intended=[{"test": "*", "reason": "Sums are gone."}])
    adversary = Scripted(ACCEPT, explained)
    result = debate([writes({"test_shop.py": None, "old_shop.py": tests})], adversary, guards=[UNITTEST])

    assert "rename from test_shop.py" in adversary.briefs[0].prompt
    assert "test_sums (gone)" in adversary.briefs[0].prompt
    assert "These tests are gone" in adversary.briefs[1].rejected[0]
    assert ending(result) == ("consensus", "ACCEPT", 0)
    assert all(item["met"] for item in result.details["checklist"])
    assert "said to be intended: Sums are gone." in result.conclusion
