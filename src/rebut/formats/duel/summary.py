"""What the turns come to, apart from their points."""

from collections.abc import Sequence
from dataclasses import dataclass

from rebut.core.events import TurnAccepted
from rebut.formats.duel.naming import gist
from rebut.formats.duel.turns import DuelTurn, Stance


@dataclass(frozen=True)
class Summary:
    agreed: list[str]
    disputed: list[tuple[str, str]]
    """Each with the participant who holds it."""
    to_settle: list[str]
    unanswered: tuple[str, str] | None
    """The last turn's participant and new argument, once the duel has ended and no answer can come."""
    caveat: tuple[str, str] | None
    """In place of `unanswered`, where that turn accepts."""


def summarize(turns: Sequence[TurnAccepted[DuelTurn]], *, has_points: bool, has_ended: bool) -> Summary:
    latest = turns[:-3:-1]
    # Without points nothing can be withdrawn, so what a participant no longer repeats counts as given up.
    counted = turns[::-1] if has_points else latest
    # The opening turn agrees with the document, not with the other participant.
    agreed = [item for said in counted if said.number > 1 for item in said.turn.agreements]
    disputed = [(said.seat, item) for said in latest for item in said.turn.blockers]
    disputed += [
        (said.seat, counterpoint.claim)
        for said in latest
        if said.turn.stance is Stance.DISSENTING and not said.turn.blockers
        for counterpoint in said.turn.counterpoints
    ]
    items = sorted((item for said in counted for item in said.turn.unresolved), key=lambda i: not i.blocking)
    last_word, accepts = None, False
    if has_ended and turns and (argument := turns[-1].turn.new_argument):
        last_word = turns[-1].seat, argument.claim
        accepts = len(turns) > 1 and turns[-1].turn.stance is Stance.ACCEPTING_CONSENSUS
    return Summary(
        agreed=_distinct(agreed),
        disputed=disputed,
        to_settle=_distinct([item.item for item in items]),
        unanswered=None if accepts else last_word,
        caveat=last_word if accepts else None,
    )


def _distinct(items: list[str]) -> list[str]:
    """Without those that say no more than an earlier one: participants carry each other's items forward."""
    kept: dict[str, set[str]] = {}
    for item in items:
        words = set(map(gist, item.split())) - {""}
        if not any(words <= earlier for earlier in kept.values()):
            kept[item] = words
    return list(kept)
