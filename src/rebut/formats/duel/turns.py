"""A participant's turn, and the summary of all turns."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import BeforeValidator

from rebut.core.events import Turn, TurnAccepted
from rebut.core.evidence import Evidence, Replacement, Severity
from rebut.core.model import Lower, Model, Text, Upper


class Stance(StrEnum):
    """Toward the other participant, not toward the document."""

    OPEN_TO_DEBATE = "OPEN_TO_DEBATE"
    CONVERGING = "CONVERGING"
    ACCEPTING_CONSENSUS = "ACCEPTING_CONSENSUS"
    DISSENTING = "DISSENTING"
    REVISING = "REVISING"


class Argument(Model):
    claim: Text
    evidence: tuple[Evidence, ...] = ()


class Counterpoint(Argument):
    addresses: Text


class Unresolved(Model):
    item: Text
    blocking: bool


class MayEdit(Model):
    edit: Replacement | None = None
    more_edits: tuple[Replacement, ...] = ()
    """For a fix that changes several places. They are made together with `edit`, or not at all."""

    @property
    def edits(self) -> tuple[Replacement, ...]:
        return (self.edit, *self.more_edits) if self.edit else self.more_edits


class Point(MayEdit, Argument):
    """A flaw in the document, with the edit that fixes it."""

    severity: Annotated[Severity, Lower]


def point_id(given: object) -> object:
    """`3`, `"3"` and `"p3"` all name P3."""
    if not isinstance(given, str | int):
        return given
    word = str(given).strip().upper()
    return f"P{word}" if re.fullmatch("[0-9]+", word) else word


class PointAnswer(MayEdit):
    """A view of a listed point. It may offer a better edit, another severity, or a truer claim."""

    point: Annotated[Text, BeforeValidator(point_id)]
    stance: Annotated[Literal["agree", "refute", "doubt", "withdraw"], Lower]
    reason: str = ""
    evidence: tuple[Evidence, ...] = ()
    severity: Annotated[Severity, Lower] | None = None
    claim: str | None = None


class DuelTurn(Turn):
    stance: Annotated[Stance, Upper]
    position: Text
    answers: tuple[PointAnswer, ...] = ()
    points: tuple[Point, ...] = ()
    counterpoints: tuple[Counterpoint, ...] = ()
    agreements: tuple[Text, ...] = ()
    new_argument: Argument | None = None
    unresolved: tuple[Unresolved, ...] = ()
    why_changed: str | None = None

    @property
    def arguments(self) -> tuple[Argument, ...]:
        return (*self.counterpoints, *([self.new_argument] if self.new_argument else []))

    @property
    def blockers(self) -> list[str]:
        return [open_item.item for open_item in self.unresolved if open_item.blocking]


def gist(claim: str) -> str:
    """What is left of a claim without its case, spacing and punctuation."""
    folded = unicodedata.normalize("NFKC", claim).casefold()
    return "".join(char for char in folded if unicodedata.category(char)[0] not in "PZC")


@dataclass(frozen=True)
class Summary:
    agreed: list[str]
    disputed: list[tuple[str, str]]
    """Each item, after the participant who holds it."""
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
    """Drop each item that adds no word to an earlier one: participants repeat each other's items."""
    kept: dict[str, set[str]] = {}
    for item in items:
        words = set(map(gist, item.split())) - {""}
        if not any(words <= earlier for earlier in kept.values()):
            kept[item] = words
    return list(kept)
