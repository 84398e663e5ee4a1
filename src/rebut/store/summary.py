"""What the log keeps beside a debate's events, so that a list needs no replay."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, Self

Status = Literal["running", "waiting", "interrupted", "complete"]
DAMAGED = "damaged"
"""The stage of a debate that is in no log, and whose record cannot be read."""


class Leased(Protocol):
    def has_runner(self, debate: str, needs: Sequence[str]) -> bool: ...


@dataclass(frozen=True)
class Summary:
    id: str
    format: str
    title: str
    created: str
    record: str
    turns: int = 0
    stage: str = ""
    outcome: str | None = None
    key: str | None = None
    lineage: str | None = None
    stopped: bool = False
    needs: list[str] = field(default_factory=list)
    """The leases that must be held for the debate to move."""
    deadline: float | None = None
    headline: dict[str, Any] = field(default_factory=dict)
    oldest_release: str = "0.1.0"
    """The first release that can judge the debate."""

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Self:
        """Passes over fields that a later release added."""
        known = cls.__dataclass_fields__.keys()
        return cls(**(stored if stored.keys() <= known else {name: stored[name] for name in known & stored}))

    @property
    def needs_runner(self) -> bool:
        return bool(self.needs and not self.stopped and not self.outcome)

    def status(self, locks: Leased) -> Status:
        """Never stored: nothing stays "running" because a process died."""
        if self.outcome:
            return "complete"
        if self.stopped or (self.needs and not locks.has_runner(self.id, self.needs)):
            return "interrupted"
        return "running" if self.needs else "waiting"
