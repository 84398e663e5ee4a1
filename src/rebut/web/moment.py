"""A debate at one moment, as anyone may see it.

A seat that can reach loopback can read the page. So the templates are never given a debate itself, only a
`Moment`, from which a blind phase has been taken out.
"""

from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from rebut.core.debate import Debate
from rebut.core.events import Event, Forfeited
from rebut.core.evidence import Quote
from rebut.formats import Label, format_named
from rebut.store.protocols import Status
from rebut.web.sources import Line, Sources
from rebut.web.visit import Controls, Visit

Activity = Literal["speaking", "awaited", "sealed", "dropped", "silent", "idle"]

_COLOURS = 6


class Moment:
    def __init__(self, whole: Debate, status: Status, sources: Sources, visit: Visit | None) -> None:
        self._whole = whole
        self.status = status
        self.sources = sources
        self.visit = visit

    @property
    def events(self) -> dict[int, Event]:
        return self._whole.public_events

    @cached_property
    def debate(self) -> Debate:
        return replace(self._whole, events=tuple(self.events.values()))

    def at(self, place: int) -> "Moment":
        """The moment just after the event at this place."""
        then = replace(self._whole, events=self._whole.events[: place + 1])
        return Moment(then, "running", self.sources, self.visit)

    @property
    def previous(self) -> "Moment":
        return self.at(len(self._whole.events) - 2)

    @cached_property
    def details(self) -> dict[str, Any]:
        return self.debate.details()

    @cached_property
    def label(self) -> Label | None:
        """None until the debate has ended."""
        closed, format = self.debate.closed, format_named(self.debate.format)
        return format.label(closed.outcome, self.debate.headline()) if closed else None

    @property
    def can_go_on(self) -> bool:
        """Whether the debate is unfinished, or has an outcome that a person can continue or decide."""
        closed, format = self.debate.closed, format_named(self.debate.format)
        return not closed or closed.outcome in (*format.takes_verdict, *format.can_continue)

    @property
    def controls(self) -> Controls | None:
        return self.visit.controls if self.visit else None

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
        if hours:
            return f"{hours} h {minutes} min"
        return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"

    def activity(self, seat: str) -> Activity:
        whole = self._whole
        if whole.due_from(seat):
            is_working = self.status == "running" and not (whole.interruption or whole.seats[seat].is_open)
            return "speaking" if is_working else "awaited"
        shown = {said.number for said in self.debate.turns}
        if any(said.seat == seat and said.number not in shown for said in whole.turns):
            return "sealed"
        last = next((e for e in reversed(whole.events) if getattr(e, "seat", None) == seat), None)
        if isinstance(last, Forfeited):
            return "dropped"
        return "silent" if whole.closed and whole.turns and not last else "idle"

    def colour(self, seat: str) -> str:
        names = list(self._whole.seats)
        return f"seat-{names.index(seat) % _COLOURS}" if seat in names else ""

    def excerpt(self, path: str, line: int, text: str, margin: int) -> list[Line]:
        return self.sources.excerpt(self.debate, Quote(path=path, line=line, text=text), margin)
