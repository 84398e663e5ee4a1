"""The duel's rules.

Turns alternate, and the first participant to join opens. A stance is about the other participant, so the
opening turn's stance answers nobody and counts toward no ending.
"""

import posixpath
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from rebut.core.debate import Continuation, Debate
from rebut.core.events import (
    Closed,
    Event,
    FilesChanged,
    Forfeited,
    Joined,
    Opened,
    Resumed,
    Seat,
    Turn,
    TurnAccepted,
)
from rebut.core.evidence import Run
from rebut.core.model import within
from rebut.core.steps import Ask, Due, Step
from rebut.core.templates import render
from rebut.errors import InputError
from rebut.formats.duel.rules.excerpt import Excerpt, excerpt
from rebut.formats.duel.rules.naming import identity, slug
from rebut.formats.duel.rules.turns import DuelTurn, Stance

MAX_TURNS = 6
ARGUED_OUT = ("ACCEPTED_CONSENSUS", "DISSENT", "MAX_TURNS")


class DuelOpened(Opened):
    path: str
    """The source: relative to the project root, or absolute where it lies outside."""
    text: str
    topic: str
    record: str
    earlier: str = ""
    """The records of earlier duels on this source and topic."""


@dataclass(frozen=True)
class Summary:
    agreed: list[str]
    disputed: list[tuple[str, str]]
    """Each with the participant who holds it."""
    to_settle: list[str]
    unanswered: tuple[str, str] | None
    """The last turn's participant and new argument, once the duel has ended and no answer can come."""


class Duel(Debate):
    format = "duel"
    phases: ClassVar = {"duel": DuelTurn}
    own_events = (DuelOpened,)

    opened: DuelOpened
    turns: list[TurnAccepted[DuelTurn]]

    def step(self) -> Step:
        names = list(self.seats)
        if forfeit := self.latest(Forfeited):
            return _ending("INVALIDATED", f"{forfeit.seat}'s turn was refused three times in a row.")
        if len(names) < 2:
            return Ask()
        if any((said.number, said.seat) != (n + 1, names[n % 2]) for n, said in enumerate(self.turns)):
            return _ending("INVALIDATED", "The logged sequence of turns is broken.")
        taken = len(self.turns)
        return self._argued_out() or Ask((Due(names[taken % 2], "duel", taken // 2 + 1),))

    def _argued_out(self) -> Closed | None:
        if len(self.turns) < 3:
            return None
        latest = [said.turn for said in self.turns[-2:]]
        stances = {turn.stance for turn in latest}
        if stances == {Stance.ACCEPTING_CONSENSUS}:
            return _ending("ACCEPTED_CONSENSUS", "Both participants accept the same position.")
        if stances == {Stance.DISSENTING}:
            return _ending("DISSENT", "Both participants dissent.")
        if len(self.turns) < MAX_TURNS:
            return None
        if Stance.DISSENTING in stances or any(turn.blockers for turn in latest):
            return _ending("DISSENT", "After the last turn, a dissent or a blocking item remains.")
        return _ending("MAX_TURNS", "The last turn brought neither consensus nor dissent.")

    def faults(self, due: Due, turn: Turn) -> list[str]:
        assert isinstance(turn, DuelTurn)
        return list(self._faults(due.seat, turn))

    def _faults(self, seat: str, turn: DuelTurn) -> Iterator[str]:
        for field in ("counterpoints", "agreements", "unresolved"):
            if not getattr(turn, field):
                yield f"{field}: give at least one, even when you accept or dissent."
        for index, counterpoint in enumerate(turn.counterpoints):
            if not counterpoint.evidence:
                yield f"counterpoints[{index}]: give evidence."
        if not turn.new_argument.evidence:
            yield "new_argument: give evidence."
        if any(within(turn, Run)):
            yield "A duel runs no commands. Give a quote in place of the run."
        if repeated := self.turn_that_claimed(turn.new_argument.claim):
            yield f"new_argument: turn {repeated} already made this claim. Make one that nobody has made."
        if turn.stance is Stance.ACCEPTING_CONSENSUS and turn.blockers:
            yield "ACCEPTING_CONSENSUS cannot carry a blocking item. Drop the block, or take another stance."
        before = self.stance_of(seat)
        if before not in (None, turn.stance) and not (turn.why_changed or "").strip():
            yield f"why_changed: say what moved you from {before} to {turn.stance}."

    def turn_that_claimed(self, claim: str) -> int | None:
        gist = _gist(claim)
        made = (said for said in self.turns if any(_gist(old.claim) == gist for old in said.turn.arguments))
        return next((said.number for said in made), None)

    def stance_of(self, seat: str) -> Stance | None:
        return next((said.turn.stance for said in reversed(self.turns) if said.seat == seat), None)

    def admit(self, name: str) -> None:
        if name not in self.seats and len(self.seats) == 2:
            raise InputError(
                f"{self.id} already has two participants: {' and '.join(self.seats)}. "
                "Rejoin under one of those names, or give another --topic."
            )

    def lapse(self, seats: Sequence[str]) -> Event:
        who = f"{seats[0]} did not answer" if seats else "No second participant joined"
        return _ending("TIMEOUT", f"{who} within {self.turn_timeout:g} s.")

    def continuation(self, how: Continuation, resumed: Resumed) -> Sequence[Event]:
        if how == "resume" and self.closed and self.closed.outcome == "TIMEOUT":
            return [resumed]
        return super().continuation(how, resumed)

    # What the participants see.

    def briefing(self, due: Due) -> Sequence[str]:
        return [
            render("duel/rules.md", duel=self, excerpt=self.excerpt(self.seats[due.seat])),
            render("duel/side.md", duel=self, seat=self.seats[due.seat]),
            *(render("duel/said.md", said=said, duel=self, reader=due.seat) for said in self.turns),
        ]

    def task(self, due: Due) -> str:
        return render("duel/task.md", duel=self, number=len(self.turns) + 1, before=self.stance_of(due.seat))

    def excerpt(self, seat: Seat) -> Excerpt:
        return excerpt(self.opened.text, self.opened.topic, seat.room)

    def is_critic(self, seat: str) -> bool:
        return seat == next(iter(self.seats))

    @cached_property
    def frozen(self) -> dict[str, str]:
        return {self.opened.path: self.opened.text, **super().frozen}

    # What people see.

    @property
    def title(self) -> str:
        return self.opened.topic

    @property
    def key(self) -> str:
        return identity(self.opened.path, self.opened.topic)

    @property
    def stage(self) -> str:
        return "debating" if len(self.seats) == 2 else "waiting for a participant"

    @property
    def record(self) -> str:
        return self.opened.record

    @cached_property
    def summary(self) -> Summary:
        """From each participant's last word: what came before it may have been given up."""
        latest = self.turns[:-3:-1]
        # The opening turn agrees with the document, not with the other participant.
        agreed = [item for said in latest if said.number > 1 for item in said.turn.agreements]
        disputed = [(said.seat, item) for said in latest for item in said.turn.blockers]
        disputed += [
            (said.seat, point.claim)
            for said in latest
            if said.turn.stance is Stance.DISSENTING and not said.turn.blockers
            for point in said.turn.counterpoints
        ]
        items = sorted(
            (item for said in latest for item in said.turn.unresolved), key=lambda i: not i.blocking
        )
        unanswered = (latest[0].seat, latest[0].turn.new_argument.claim) if self.closed and latest else None
        return Summary(_distinct(agreed), disputed, _distinct([item.item for item in items]), unanswered)

    @cached_property
    def cautions(self) -> list[str]:
        return render(
            "duel/cautions.txt",
            seats=self.seats_ever,
            duel=self,
            changed=self.latest(FilesChanged, since=Resumed),
        ).splitlines()

    def records(self) -> Mapping[str, str]:
        joined = {event.seat.name: event.at for event in reversed(self.every(Joined))}
        changed = self.latest(FilesChanged, since=Resumed)
        text = render(
            "duel/record.md",
            duel=self,
            slug=slug(self.title),
            joined=joined,
            link=self._link,
            changed=changed,
        )
        return {self.record: text + "\n"}

    def _link(self, path: str) -> str:
        from urllib.parse import quote

        return quote(path if posixpath.isabs(path) else "../" * self.record.count("/") + path)

    def describe(self, event: Event) -> str:
        return render("duel/event.txt", duel=self, event=event, kind=type(event).__name__)

    def conclusion(self, record: str) -> str:
        return render("duel/conclusion.txt", duel=self, record=record)

    def details(self) -> dict[str, Any]:
        unanswered = self.summary.unanswered
        return {
            "source": self.opened.path,
            "agreed": self.summary.agreed,
            "disputed": [{"seat": seat, "item": item} for seat, item in self.summary.disputed],
            "to_settle": self.summary.to_settle,
            "unanswered": {"seat": unanswered[0], "item": unanswered[1]} if unanswered else None,
            "cautions": self.cautions,
        }


def _ending(outcome: str, reason: str) -> Closed:
    return Closed(outcome=outcome, reason=reason, exit_status=0 if outcome in ARGUED_OUT else 4)


def _gist(claim: str) -> str:
    folded = unicodedata.normalize("NFKC", claim).casefold()
    return "".join(char for char in folded if unicodedata.category(char)[0] not in "PZC")


def _distinct(items: list[str]) -> list[str]:
    """Without those that say no more than an earlier one: participants carry each other's items forward."""
    kept: dict[str, set[str]] = {}
    for item in items:
        words = set(map(_gist, item.split())) - {""}
        if not any(words <= earlier for earlier in kept.values()):
            kept[item] = words
    return list(kept)
