"""A pair's verdicts, conditions and escalation, and what becomes of a finding in later rounds."""

import pytest
from support.events import FIXED, FORFEIT, SHOWN, TOLD, Build, brief, changed, ending, found, pair, refusal
from support.pairs import ACCEPT, DONE, REJECT, decides, provided, says
from support.reviews import finding, quote

NIT = finding(severity="minor")
PROVEN, WITH_FIX, NO = says("REJECT", SHOWN), says("REJECT", FIXED), says("REJECT")
OBJECTION = [{"finding": "f1", "reason": "Refunds may be negative."}]
REFUTES, FIXES, FAILS = Build(DONE | {"refutes": OBJECTION}), Build(proofs="fixed"), Build(guard="failed")
CONFLICT = Build(files=(changed("a.py", None, "<<<<<<< ours\na = 1\n=======\na = 2\n>>>>>>> theirs\n"),))

AGREED, ESCALATED = ("consensus", "ACCEPT", 0), ("escalated", None, 3)


def table(rows):
    return pytest.mark.parametrize("row", rows.values(), ids=rows)


@pytest.mark.parametrize(
    ("answers", "outcome", "left"),
    [
        ([provided("Add a test."), provided(met=[1])], "consensus", []),
        ([provided("Add a test."), provided("Rename it.", met=[1])], "consensus", ["Rename it."]),
        ([provided("One.", "Two."), provided(met=[1]), provided(met=["C2"])], "consensus", []),
        ([provided("One."), ACCEPT], "consensus", []),
        ([provided("One.", "Two."), provided("Two.", met=[1]), provided()], "escalated", ["Two."]),
        ([REJECT, REJECT, provided("One.")], "escalated", ["One."]),
    ],
)
def test_conditions_are_tracked_until_met(answers, outcome, left):
    debate = pair(*answers)
    details = debate.details()
    assert (debate.next.outcome, details["rounds"], details["conditions"]) == (outcome, len(answers), left)
    assert details["escalation_reason"] == ("conditions_unresolved" if outcome == "escalated" else None)


def test_a_new_major_finding_keeps_met_conditions_from_ending_the_debate():
    grave = provided("Clamp it.", met=[1]) | {"findings": [TOLD]}
    task = brief(pair(provided("One."), grave), "generative").task
    assert ("2. Clamp it." in task, "1. One." in task) == (True, False)


@table(
    {
        "a reject with no cause": ([Build()], NO, "needs a critical or major finding"),
        "a reject for a nit": ([Build()], says("REJECT", NIT), "Minor findings block nothing"),
        "an accept beside a fault": ([Build()], says("ACCEPT", TOLD), "cannot stand beside"),
        "no condition": ([Build()], provided(), "needs at least one"),
        "an unknown condition": ([Build()], provided("One.", met=[7]), "no condition 7"),
        "a regress to nowhere": ([Build()], says("REGRESS"), "plan, test, build"),
        "a regress forward": ([Build()], says("REGRESS", regress_to="harden"), "plan, test, build"),
        "an accept over a guard": ([FAILS], ACCEPT, "is barred. The guard"),
        "a trivial accept over a guard": ([FAILS], says("TRIVIAL_ACCEPT"), "is barred. The guard"),
        "a condition over a guard": ([FAILS], provided("One."), "is barred. The guard"),
        "an accept over conflict markers": ([CONFLICT], ACCEPT, "conflict markers: a.py"),
        "an accept over a proof": ([PROVEN, Build()], ACCEPT, "Still open, from before: F1"),
        "a condition over a proof": ([PROVEN, Build()], provided("One."), "Still open, from before: F1"),
        "an accept over a stale proof": (
            [PROVEN, Build(proofs="stale")],
            ACCEPT,
            "The code has changed under F1",
        ),
        "words against a control": ([WITH_FIX, REFUTES], ACCEPT, "Still open, from before: F1"),
        "withdrawing an unknown finding": (
            [WITH_FIX, Build()],
            says("ACCEPT", withdraws=[{"finding": "F7", "reason": "No."}, *OBJECTION]),
            "no earlier finding F7",
        ),
    }
)
def test_an_attack_that_breaks_a_rule_is_refused_with_the_reason(row):
    before, attack, reason = row
    assert reason in refusal(pair(*before, guarded=True), "adversarial", attack)


@pytest.mark.parametrize(
    "ruling", [decides("accept"), decides("modify", "Clamp it.")], ids=["accept", "modify"]
)
@table(
    {
        "a guard": ([REJECT, FAILS, NO], "is barred. The guard"),
        "a proof": ([WITH_FIX, NO], "Still open, from before: F1"),
    }
)
def test_the_tiebreaker_cannot_accept_over_a_failure(row, ruling):
    before, reason = row
    debate = pair(*before, guarded=True, max_rounds=2, escalation="tiebreaker")
    assert reason in refusal(debate, "tiebreaker", ruling)


@table(
    {
        "the rounds run out": ([REJECT] * 3, "max_rounds"),
        "no change needs no finding": ([Build(files=()), NO] * 3, "max_rounds"),
        "a regress": ([says("REGRESS", regress_to="Plan")], "regress"),
        "the builder runs out of tries": ([Build(FORFEIT)], "turns_refused"),
        "the adversary does": ([FORFEIT], "turns_refused"),
    }
)
def test_an_escalation_names_its_reason(row):
    turns, reason = row
    debate = pair(*turns)
    assert (ending(debate), debate.details()["escalation_reason"]) == (ESCALATED, reason)


def test_a_regress_names_the_phase():
    debate = pair(says("REGRESS", regress_to="Plan"))
    assert debate.details()["regress_target"] == "plan"
    assert debate.next.reason.endswith("an earlier phase: plan.")


@pytest.mark.parametrize(
    ("policy", "rulings", "expected", "decided_by"),
    [
        ("human", [], ESCALATED, None),
        ("tiebreaker", [decides("accept")], ("resolved", "ACCEPT", 0), "tiebreaker"),
        ("tiebreaker", [decides("modify", "Clamp it.")], ("resolved", "CONDITIONAL_ACCEPT", 3), "tiebreaker"),
        ("tiebreaker", [decides("reject")], ("resolved", "REJECT", 1), "tiebreaker"),
        ("tiebreaker", [FORFEIT], ESCALATED, None),
        ("both", [decides("accept")], ESCALATED, None),
        ("none", [], ("resolved", "REJECT", 1), "policy"),
        ("promote", [], ("resolved", "NOT_AGREED", 3), "policy"),
    ],
)
def test_the_policy_decides_an_escalation(policy, rulings, expected, decided_by):
    debate = pair(REJECT, *rulings, max_rounds=1, escalation=policy)
    assert (ending(debate), debate.details()["decided_by"]) == (expected, decided_by)


@pytest.mark.parametrize(
    ("turns", "options"),
    [
        ([ACCEPT], {"guarded": True}),
        ([ACCEPT], {}),
        ([ACCEPT, decides("accept")], {"escalation": "tiebreaker"}),
    ],
)
def test_a_small_models_acceptance_goes_to_a_person(turns, options):
    debate = pair(*turns, small=("adversarial", "tiebreaker"), **options)
    assert debate.next.outcome == "escalated"
    assert "A small local model" in " ".join(debate.details()["cautions"])


OTHER = says("REJECT", finding(claim="It has no currency.", accused=quote("def total", 1)))


@table(
    {
        "it still fails": ([PROVEN, NO, NO], ESCALATED, ("proven", "open")),
        "it is fixed": ([PROVEN, FIXES, ACCEPT], AGREED, ("settled", "fixed")),
        "its fault comes back": ([PROVEN, FIXES, OTHER, NO], ESCALATED, ("proven", "open")),
        "words contest it without a control": ([PROVEN, REFUTES, ACCEPT], AGREED, ("dismissed", "open")),
        "and not with one": ([WITH_FIX, REFUTES, NO, NO], ESCALATED, ("proven", "open")),
        "it is withdrawn": ([WITH_FIX, says("ACCEPT", withdraws=OBJECTION)], AGREED, ("dismissed", "open")),
        "it has no run, and is accepted": ([REJECT, ACCEPT], AGREED, ("settled", "new")),
    }
)
def test_a_finding_stands_until_its_reproduction_passes(row):
    turns, expected, state = row
    debate = pair(*turns)
    assert (ending(debate), found(debate, "id", "standing", "since")[0]) == (expected, ("F1", *state))
    is_told = "although the reproduction of F1 fails" in " ".join(debate.details()["cautions"])
    assert is_told == (state[0] == "dismissed")


def test_a_fixed_finding_is_settled_at_once_and_listed_last():
    debate = pair(PROVEN, FIXES, OTHER)
    assert found(debate, "id", "standing", "since") == [
        ("F2", "unresolved", "new"),
        ("F1", "settled", "fixed"),
    ]


def test_the_tiebreaker_may_side_with_any_refutation():
    debate = pair(WITH_FIX, REFUTES, NO, decides("accept"), max_rounds=2, escalation="tiebreaker")
    assert (debate.next.exit_status, found(debate, "standing")) == (0, [("dismissed",)])
