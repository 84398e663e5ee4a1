"""A debate at one moment, as anyone may see it.

A seat that can reach loopback can read the page. So the templates are never given a debate itself, only a
`Moment`, from which a blind phase has been taken out.
"""

from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Literal

from rebut.core.debate import Debate
from rebut.core.events import Event, Forfeited
from rebut.core.evidence import Quote
from rebut.store.summary import Status
from rebut.ui.web.sources import Line, Sources

Activity = Literal["speaking", "awaited", "sealed", "dropped", "idle"]

_COLOURS = 6


class Moment:
    def __init__(self, whole: Debate, status: Status, sources: Sources) -> None:
        self._whole = whole
        self.status = status
        self.sources = sources

    @property
    def events(self) -> dict[int, Event]:
        return self._whole.public_events

    @cached_property
    def debate(self) -> Debate:
        return replace(self._whole, events=tuple(self.events.values()))

    def at(self, place: int) -> "Moment":
        """The moment just after the event at this place."""
        then = replace(self._whole, events=self._whole.events[: place + 1])
        return Moment(then, "running", self.sources)

    @property
    def previous(self) -> "Moment":
        return self.at(len(self._whole.events) - 2)

    @property
    def stage(self) -> str:
        return self._whole.engine_task.stage if self._whole.engine_task else self._whole.stage

    @property
    def phase(self) -> str | None:
        return self._whole.due[0].phase if self._whole.due else None

    @property
    def moved_at(self) -> datetime:
        return next(event.at for event in reversed(self._whole.events) if event.moves)

    @property
    def duration(self) -> str:
        """From the opening to the latest turn."""
        last = self._whole.turns[-1] if self._whole.turns else self._whole.opened
        minutes, seconds = divmod(max(0, round((last.at - self._whole.opened.at).total_seconds())), 60)
        hours, minutes = divmod(minutes, 60)
        return (
            f"{hours} h {minutes} min"
            if hours
            else f"{minutes} min {seconds} s"
            if minutes
            else f"{seconds} s"
        )

    def activity(self, seat: str) -> Activity:
        whole = self._whole
        if whole.due_from(seat):
            is_working = self.status == "running" and not (whole.interruption or whole.seats[seat].is_open)
            return "speaking" if is_working else "awaited"
        shown = {said.number for said in self.debate.turns}
        if any(said.seat == seat and said.number not in shown for said in whole.turns):
            return "sealed"
        last = next((e for e in reversed(whole.events) if getattr(e, "seat", None) == seat), None)
        return "dropped" if isinstance(last, Forfeited) else "idle"

    def colour(self, seat: str) -> str:
        names = list(self._whole.seats)
        return f"seat-{names.index(seat) % _COLOURS}" if seat in names else ""

    def excerpt(self, quote: Quote, margin: int) -> list[Line]:
        return self.sources.excerpt(self.debate, quote, margin)
