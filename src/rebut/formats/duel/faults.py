"""The rules that a turn can break."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from rebut.core.events import TurnAccepted
from rebut.core.evidence import Run
from rebut.core.model import within
from rebut.formats.duel.edits import overlap_each_other
from rebut.formats.duel.naming import gist
from rebut.formats.duel.points import PointList
from rebut.formats.duel.turns import DuelTurn, MayEdit, Stance

MAX_POINTS = 100
MAX_EDITS = 20

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0d-\x1f\x7f]")

Turns = Sequence[TurnAccepted[DuelTurn]]


def faults_of(turn: DuelTurn, seat: str, earlier: Turns, listed: PointList) -> Iterator[str]:
    if not (turn.points or listed.by_id):
        yield from _missing_arguments(turn)
    yield from _argument_faults(turn, earlier)
    yield from _point_faults(turn, listed)
    yield from _answer_faults(turn, seat, listed)
    if any(within(turn, Run)):
        yield "A duel runs no commands. Give a quote in place of the run."
    if turn.stance is Stance.ACCEPTING_CONSENSUS and turn.blockers:
        yield "ACCEPTING_CONSENSUS cannot carry a blocking item. Drop the block, or take another stance."
    before = next((said.turn.stance for said in reversed(earlier) if said.seat == seat), None)
    if before not in (None, turn.stance) and not (turn.why_changed or "").strip():
        yield f"why_changed: say what moved you from {before} to {turn.stance}."


def _missing_arguments(turn: DuelTurn) -> Iterator[str]:
    """Until someone raises a point, these fields are all that the author gets."""
    for field in ("counterpoints", "agreements", "unresolved"):
        if not getattr(turn, field):
            yield f"{field}: give at least one, even when you accept or dissent."
    if not turn.new_argument:
        yield "new_argument: this field is required."


def _argument_faults(turn: DuelTurn, earlier: Turns) -> Iterator[str]:
    for index, counterpoint in enumerate(turn.counterpoints):
        if not counterpoint.evidence:
            yield f"counterpoints[{index}]: give evidence."
    if not turn.new_argument:
        return
    if not turn.new_argument.evidence:
        yield "new_argument: give evidence."
    made = {gist(old.claim): said.number for said in reversed(earlier) for old in said.turn.arguments}
    if number := made.get(gist(turn.new_argument.claim)):
        yield f"new_argument: turn {number} already made this claim. Make one that nobody has made."


def _point_faults(turn: DuelTurn, listed: PointList) -> Iterator[str]:
    if len(turn.points) > MAX_POINTS:
        yield f"points: a turn may raise {MAX_POINTS}. Keep the gravest."
        return
    raised = {gist(point.claim): point.id for point in listed.by_id.values() if not point.earlier}
    for index, point in enumerate(turn.points):
        place = f"points[{index}]"
        if not point.evidence:
            yield f"{place}: give evidence."
        if (first := raised.setdefault(gist(point.claim), place)) != place:
            yield f"{place}: {first} already makes this claim. Leave it out: the list keeps every point."
        yield from _edit_faults(point, place, listed)


def _answer_faults(turn: DuelTurn, seat: str, listed: PointList) -> Iterator[str]:
    answered = set()
    for index, answer in enumerate(turn.answers):
        place = f"answers[{index}]"
        if not (point := listed.by_id.get(answer.point)):
            known = f"The list has {', '.join(listed.by_id)}." if listed.by_id else "None has been raised."
            yield f"{place}: there is no point {answer.point[:20]!r}. {known}"
            continue
        if point.id in answered:
            yield f"{place}: this turn answers {point.id} twice. Give one answer."
            continue
        answered.add(point.id)
        if answer.stance == "withdraw" and point.seat not in (seat, None):
            yield f"{place}: only the participant who raised {point.id} can withdraw it. Agree, or refute it."
        if answer.stance in ("refute", "doubt") and not answer.reason.strip():
            yield f"{place}: give the reason why you {answer.stance} {point.id}."
        yield from _edit_faults(answer, place, listed)


def _edit_faults(holder: MayEdit, place: str, listed: PointList) -> Iterator[str]:
    if len(holder.edits) > MAX_EDITS:
        yield f"{place}: a fix may have {MAX_EDITS} edits. Join those that are near each other."
        return
    fit = True
    for index, edit in enumerate(holder.edits, -1 if holder.edit else 0):
        if not _names(edit.path, listed.path):
            why = f"only the document can be edited. Give the path {listed.path}."
        elif _CONTROL.search(edit.new):
            why = "`new` holds a control character. End its lines with \\n alone."
        else:
            why = edit.why_unfit(listed.text)
        if why:
            fit = False
            yield f"{place}.{'edit' if index < 0 else f'more_edits[{index}]'}: {why}"
    if fit and overlap_each_other(holder.edits, listed.text):
        yield f"{place}: two of its edits overlap. Join them into one."


def _names(given: str, document: str) -> bool:
    """Seats also give the document's bare name, or its absolute path."""
    path = posixpath.normpath(given)
    return f"/{document}".endswith(f"/{path}") or (posixpath.isabs(path) and path.endswith(f"/{document}"))
