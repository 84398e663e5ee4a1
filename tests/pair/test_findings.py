"""What becomes of a finding in later rounds."""

import pytest
from support.agents import Scripted
from support.pairs import (
    ACCEPT,
    BUILD,
    DONE,
    FIX,
    PROVEN,
    debate,
    decides,
    ending,
    go_on,
    provided,
    says,
    writes,
)
from support.reviews import PYTHON, REPRODUCTION, finding, quote, run

from rebut import show, undo

CLAMP = [{"path": "shop.py", "old": "sum(prices) - discount", "new": "max(0, sum(prices) - discount)"}]
WITH_FIX = says("REJECT", finding(REPRODUCTION, fix=CLAMP))
OBJECTION = [{"finding": "f1", "reason": "Refunds may be negative."}]
REFUTES, REJECT = DONE | {"refutes": OBJECTION}, says("REJECT")


def state(result):
    return [(found["id"], found["standing"], found["since"]) for found in result.details["findings"]]


@pytest.mark.parametrize("lazy", [ACCEPT, provided("Write it down.")])
@pytest.mark.parametrize("builder", [DONE, writes({"try_it.py": "pass\n"})])
def test_nothing_is_accepted_while_an_earlier_reproduction_fails(shop, lazy, builder):
    adversary = Scripted(PROVEN, lazy, REJECT)
    result = debate([BUILD, builder], adversary, max_rounds=2)
    assert (ending(result), state(result)) == (("escalated", None, 3), [("F1", "proven", "open")])
    assert "reproduction of F1 still fails" in adversary.briefs[2].rejected[0]


def test_a_restart_does_not_forget_a_reproduction(shop):
    builder = Scripted(DONE)
    result = go_on(debate([BUILD], [PROVEN], max_rounds=1), "restart", builder, [ACCEPT, REJECT])
    assert (result.exit_status, state(result)) == (3, [("F1", "proven", "open")])
    assert "A large discount gives a negative total." in builder.briefs[0].prompt


def test_the_tiebreaker_cannot_accept_over_it_unless_it_was_refuted(shop):
    rulings, options = [decides("accept"), decides("reject")], {"max_rounds": 2, "escalation": "tiebreaker"}
    assert debate([BUILD, DONE], [WITH_FIX, REJECT], rulings, **options).exit_status == 1
    result = debate([BUILD, REFUTES], [WITH_FIX, REJECT], rulings, **options)
    assert (result.exit_status, state(result)) == (0, [("F1", "dismissed", "open")])


def test_words_contest_a_reproduction_only_if_it_has_no_control(shop):
    result = debate([BUILD, REFUTES], [PROVEN, ACCEPT], max_rounds=2)
    assert (result.exit_status, state(result)) == (0, [("F1", "dismissed", "open")])
    assert "although the reproduction of F1 fails. Refunds may be negative." in result.conclusion
    result = debate([BUILD, REFUTES], [WITH_FIX, ACCEPT, REJECT], max_rounds=2)
    assert (result.exit_status, state(result)) == (3, [("F1", "proven", "open")])


def test_the_adversary_may_withdraw_its_finding_and_the_user_is_told(shop):
    unknown = says("ACCEPT", withdraws=[{"finding": "F7", "reason": "No."}, *OBJECTION])
    adversary = Scripted(WITH_FIX, unknown, says("ACCEPT", withdraws=OBJECTION))
    result = debate([BUILD, DONE], adversary)
    assert (result.exit_status, state(result)) == (0, [("F1", "dismissed", "open")])
    assert "although the reproduction of F1 fails" in result.conclusion
    assert "no earlier finding F7" in adversary.briefs[2].rejected[0]


def test_a_fixed_finding_is_settled_at_once_and_open_again_if_its_fault_comes_back(shop):
    other = says("REJECT", finding(claim="It has no currency.", accused=quote("def total", 1)))
    result = debate([BUILD, FIX], [PROVEN, other], max_rounds=2)
    assert state(result) == [("F2", "unresolved", "new"), ("F1", "settled", "fixed")]
    result = debate([BUILD, FIX, BUILD], [PROVEN, other, ACCEPT, REJECT])
    assert (result.exit_status, state(result)[0]) == (3, ("F1", "proven", "open"))


def test_a_verified_fix_is_a_control_and_is_passed_on_to_the_builder(shop):
    builder = Scripted(BUILD, FIX)
    [found] = debate(builder, [WITH_FIX, ACCEPT]).details["findings"]
    assert (found["control"], found["fix"]["result"], len(found["fingerprint"])) == ("fix", "verified", 16)
    assert "+    return max(0, sum(prices) - discount)" in builder.briefs[1].prompt


def test_a_run_that_asserts_nonsense_is_not_proven(shop):
    nonsense = finding(run("from shop import total\nassert 1 == 2, 'one is not two'\n", "one is not two"))
    result = debate([BUILD], [says("REJECT", nonsense)], max_rounds=1)
    assert state(result) == [("F1", "unresolved", "new")]


def test_briefs_hold_no_passing_output_and_no_escape_codes(shop):
    adversary = Scripted(REJECT)
    failing = f"{PYTHON} -c \"print(chr(27) + '[31m' + 'RED'.lower()); exit(1)\""
    debate([BUILD], adversary, guards=["echo LOUD | tr A-Z a-z", failing], max_rounds=1)
    assert [text in adversary.briefs[0].prompt for text in ("loud", "| red\n")] == [False, True]


def test_the_result_says_when_its_edits_are_undone(shop):
    result = debate([FIX], [ACCEPT])
    undo(result.id)
    assert (result.details["undone"], show(result.id).details["undone"]) == (False, True)
