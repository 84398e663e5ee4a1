"""The course of a pair. A round is the generative turn, the guards, then the adversarial turn.

The tree is saved on both sides of the generative turn. Guards, quotes and runs all use the saved tree, so a
verdict is about exactly the code that the guards ran on.
"""

from rebut.core.events import Decided
from rebut.core.scope import ReadScope
from rebut.core.steps import Access, Ask, Due, EngineTask, Step, Stop
from rebut.core.tasks import GuardRun, RerunProofs, RunGuards, SaveTree
from rebut.formats.pair.attempts import could_not_run
from rebut.formats.pair.ratchet.folder import ADVERSARIAL, GENERATIVE, TIEBREAKER
from rebut.formats.pair.state import PairState
from rebut.formats.pair.steps import CompareFiles, Recheck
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
    findings = tuple(case.to_rerun for case in pair.attempt.earlier_proofs)
    is_due = findings and pair.round.rerun_tree != pair.tree
    return RerunProofs(findings, pair.tree, pair.base, pair.round.guards) if is_due else None


def _recheck(pair: PairState) -> EngineTask | None:
    fixing = pair.opened.fixing
    return Recheck(fixing.review, fixing.format, pair.unconfined) if fixing and not pair.recheck else None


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
