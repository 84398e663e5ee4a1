"""What a seat is told."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rebut.core.interview import Interview


@dataclass(frozen=True)
class Brief:
    debate: str
    seat: str
    phase: str
    round: int
    parts: tuple[str, ...]
    """The rules, the subject and what has happened, stable parts first.

    A seat's later briefs only append to these, so a prefix cache can serve them, and an agent whose
    conversation holds a prefix of them needs only the rest.
    """
    task: str
    """What to do now, and the shape of the answer."""
    schema: Mapping[str, Any]
    rejected: tuple[str, ...] = ()
    interview: Interview | None = None
    """Builds the same turn from narrow questions, for a model too small to write it whole."""

    @property
    def prompt(self) -> str:
        return self.prompt_after(0)

    def prompt_after(self, parts_seen: int) -> str:
        return "\n\n".join((*self.parts[parts_seen:], self.task))

    def to_json(self) -> dict[str, Any]:
        return {
            "debate": self.debate,
            "seat": self.seat,
            "phase": self.phase,
            "round": self.round,
            "prompt": self.prompt,
            "schema": self.schema,
            **({"rejected": list(self.rejected)} if self.rejected else {}),
        }
