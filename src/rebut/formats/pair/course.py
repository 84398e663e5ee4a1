"""The course of a pair, and the rules that a turn can break. A round is edit, guards, then attack.

The tree is saved on both sides of the generative turn. Guards, quotes and runs all use the saved tree, so a
verdict is about exactly the code that the guards ran on.
"""

from collections.abc import Iterator, Sequence

from rebut.core.events import Decided, Turn
from rebut.core.scope import ReadScope
from rebut.core.steps import Access, Ask, Due, EngineTask, Step, Stop
from rebut.core.tasks import GuardRun, RerunProofs, RunGuards, SaveTree
from rebut.formats.pair.attempts import could_not_run
from rebut.formats.pair.events import Attack, CompareFiles, Defence, Objection, Recheck, Tiebreak
from rebut.formats.pair.ratchet.folder import ACCEPTING, ADVERSARIAL, GENERATIVE, TIEBREAKER
from rebut.formats.pair.state import PairState
from rebut.text.templates import render


def next_step(pair: PairState) -> Step:
    if pair.latest(Decided):
        return pair.ending
    step = _argue(pair) if pair.has_seats else None
    return step or _recheck(pair) or pair.ending


def _argue(pair: PairState) -> Ask | EngineTask | None:
    """None once the seats are done."""
    round = pair.round
    if round.left_to_a_person:
        return None
    if round.agreed:
        return _check_disk(pair)
    # Before an escalation too: a generative seat that ran out of tries may still have edited.
    if not pair.attempt.is_saved:
        return SaveTree()
    if pair.attempt.scope_tree != pair.tree:
        return ReadScope(pair.tree, pair.base)
    if round.escalation and not pair.awaits_tiebreaker:
        return _check_disk(pair)
    if not round.is_built:
        return _entry_guards(pair) or _ask(pair, GENERATIVE, Access.WRITE)
    judge = TIEBREAKER if round.escalation else ADVERSARIAL
    return _guards(pair) or _reruns(pair) or _ask(pair, judge, Access.RUN)


def _ask(pair: PairState, seat: str, access: Access) -> Ask:
    return Ask((Due(seat, seat, pair.round.number, access),))


def _entry_guards(pair: PairState) -> EngineTask | None:
    if pair.terms.entry_guards and pair.attempt.entry_guards is None:
        return RunGuards(pair.terms.entry_guards, pair.tree, pair.base)
    runs = [run for run in pair.attempt.entry_guards or () if not run.allows_pass]
    return _stop(pair, runs) if runs else None


def _guards(pair: PairState) -> EngineTask | None:
    if pair.terms.guards and pair.round.guarded_tree != pair.tree:
        return RunGuards(pair.terms.guards, pair.tree, pair.base, pair.sources)
    runs = list(filter(could_not_run, pair.round.guards))
    return _stop(pair, runs) if runs else None


def _reruns(pair: PairState) -> EngineTask | None:
    proofs = tuple(case.to_rerun for case in pair.attempt.earlier_proofs)
    is_due = proofs and pair.round.rerun_tree != pair.tree
    return RerunProofs(proofs, pair.tree, pair.base, pair.round.guards) if is_due else None


def _recheck(pair: PairState) -> EngineTask | None:
    fixing = pair.opened.fixing
    return Recheck(fixing.review, pair.unconfined, pair.terms.guards) if fixing and not pair.recheck else None


def _stop(pair: PairState, runs: list[GuardRun]) -> Stop:
    return Stop(render("pair/stop.txt", id=pair.id, runs=runs))


def _check_disk(pair: PairState) -> EngineTask | None:
    """An acceptance is of a saved tree, and the user goes on with the files on disk."""
    round = pair.round
    if not pair.is_accepted:
        return None
    if not round.on_disk:
        return CompareFiles(pair.tree, pair.opened.at)
    differs = round.on_disk.edited or round.on_disk.ignored
    if differs and pair.terms.guards and not round.guards_on_disk:
        return RunGuards(pair.terms.guards, round.on_disk.tree, pair.base)
    return None


MAX_TURN_CHARS = 80_000


def violations(pair: PairState, turn: Turn) -> Iterator[str]:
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
            yield from _of_accepting(pair, turn, turn.decision, instead="reject")
        if turn.decision == "modify" and not turn.required_changes:
            yield "required_changes: say what must be modified."


def _of_verdict(pair: PairState, attack: Attack) -> Iterator[str]:
    verdict = attack.verdict
    if verdict.endswith("ACCEPT"):
        yield from _of_accepting(pair, attack, verdict, instead="REJECT")
    if verdict in ACCEPTING and attack.is_grave:
        yield (
            f"{verdict} cannot stand beside a critical or major finding. Say REJECT; or, if the fault is "
            "slight or none of this change's business, call the finding minor."
        )
    still_fails = any(case.still_fails for case in pair.cases)
    is_failing = pair.lost_tests or any(run.result != "passed" for run in pair.round.guards)
    has_cause = attack.is_grave or is_failing or still_fails or pair.conflicts or pair.is_untouched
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


_OTHER_WAYS = {
    "guards": "",
    "tests": " Or say under `intended` why each change is right, as {test, reason}.",
    "proofs": " Or, if the run is wrong and of this debate, the adversary lists it under `withdraws`.",
}


def _of_accepting(pair: PairState, turn: Attack | Tiebreak, word: str, *, instead: str) -> Iterator[str]:
    for gap in pair.gaps(turn):
        if gap.item in _OTHER_WAYS:
            yield f"{word} is barred. {gap.why} Say {instead}.{_OTHER_WAYS[gap.item]}"


def _listed(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers)) or "none"
