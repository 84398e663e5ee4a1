"""What makes a turn invalid."""

from collections.abc import Iterator, Sequence

from rebut.core.events import Turn
from rebut.formats.pair.ratchet.folder import ACCEPTING
from rebut.formats.pair.state import PairState
from rebut.formats.pair.turns import Attack, Defence, Objection, Tiebreak

MAX_TURN_CHARS = 80_000


def faults(pair: PairState, turn: Turn) -> Iterator[str]:
    if len(turn.model_dump_json()) > MAX_TURN_CHARS:
        yield f"The turn is over {MAX_TURN_CHARS:,} characters. Keep what matters most."
    if isinstance(turn, Attack):
        yield from _of_verdict(pair, turn)
        yield from _of_conditions(pair, turn)
        yield from _of_objections(pair, "withdraws", turn.withdraws)
    elif isinstance(turn, Defence):
        yield from _of_objections(pair, "refutes", turn.refutes)
    elif isinstance(turn, Tiebreak):
        if turn.decision != "reject":
            yield from _of_accepting(pair, turn.decision, instead="reject")
            if barring := ", ".join(case.id for case in pair.cases if case.bars(ruling=True)):
                yield f"{turn.decision} is barred while the reproduction of {barring} fails. Say reject."
        if turn.decision == "modify" and not turn.required_changes:
            yield "required_changes: say what must be modified."


def _of_verdict(pair: PairState, attack: Attack) -> Iterator[str]:
    verdict = attack.verdict
    if verdict.endswith("ACCEPT"):
        yield from _of_accepting(pair, verdict, instead="REJECT")
        withdrawn = {objection.finding for objection in attack.withdraws}
        if barring := ", ".join(id for id in pair.unfixed if id not in withdrawn):
            yield (
                f"{verdict} is barred while the reproduction of {barring} still fails. Say REJECT; or, if "
                "the reproduction itself is wrong, list it under `withdraws`, as {finding, reason}."
            )
    if verdict in ACCEPTING and attack.is_grave:
        yield (
            f"{verdict} cannot stand beside a critical or major finding. Say REJECT; or, if the fault is "
            "slight or none of this change's business, call the finding minor."
        )
    still_fails = any(case.still_fails for case in pair.cases)
    has_cause = attack.is_grave or pair.failing or still_fails or pair.conflicts or pair.is_untouched
    if verdict == "REJECT" and not has_cause:
        yield (
            "REJECT needs a critical or major finding, or a failing guard. Minor findings block nothing: "
            "say ACCEPT, or CONDITIONAL_ACCEPT with conditions."
        )
    if verdict == "REGRESS" and attack.regress_to not in pair.earlier_phases:
        phases = ", ".join(pair.earlier_phases) or "there is none, so say REJECT"
        yield f"regress_to: name the earlier phase that is at fault: {phases}."


def _of_conditions(pair: PairState, attack: Attack) -> Iterator[str]:
    known = [condition.number for condition in pair.attempt.conditions]
    waiting = [condition.number for condition in pair.attempt.open_conditions]
    unmet = [number for number in waiting if number not in attack.conditions_met]
    for number in sorted(set(attack.conditions_met) - set(known)):
        yield f"conditions_met: there is no condition {number}. Open are: {_listed(waiting)}."
    if attack.verdict in ACCEPTING and attack.conditions_met and unmet:
        yield f"{attack.verdict} says that every condition is met, and conditions_met lacks {_listed(unmet)}."
    can_end = waiting and not attack.is_grave
    if attack.verdict == "CONDITIONAL_ACCEPT" and not (attack.conditions or unmet or can_end):
        yield "conditions: CONDITIONAL_ACCEPT needs at least one. Say what must be done."


def _of_objections(pair: PairState, field: str, objections: Sequence[Objection]) -> Iterator[str]:
    known = pair.attempt.cases
    for id in sorted({objection.finding for objection in objections} - known.keys()):
        yield f"{field}: there is no earlier finding {id}. There are: {', '.join(known) or 'none'}."


def _of_accepting(pair: PairState, word: str, *, instead: str) -> Iterator[str]:
    if barring := [failing.run.guard.name for failing in pair.failing if failing.bars]:
        yield f"{word} is barred while these guards fail: {', '.join(barring)}. Say {instead}."
    if pair.conflicts:
        yield f"{word} is barred while conflict markers stand in {', '.join(pair.conflicts)}. Say {instead}."


def _listed(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers)) or "none"
