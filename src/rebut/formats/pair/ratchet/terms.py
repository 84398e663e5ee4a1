"""What a pair of `.ratchet/` is held to."""

from typing import Literal

from pydantic import Field

from rebut.core.model import Model
from rebut.core.tasks import Guard

Policy = Literal["human", "tiebreaker", "both", "none", "promote"]


class Terms(Model):
    """What a pair debate is held to. Fixed when it starts, so that the change cannot loosen it."""

    pair: str
    phase: str = "review"
    roles: dict[str, str] = Field(default_factory=dict)
    """The project's own instructions, by seat. A seat with none gets the built-in ones."""
    scope: tuple[str, ...] = ()
    """Globs; with none, everything is in scope."""
    guards: tuple[Guard, ...] = ()
    entry_guards: tuple[Guard, ...] = ()
    """Run once, before the first turn."""
    skipped_guards: tuple[str, ...] = ()
    """The names of those that are about an issue, where none was named."""
    max_rounds: int = 3
    escalation: Policy = "human"
    models: dict[str, str] = Field(default_factory=dict)
    """For the seats that Claude Code fills."""

    def guarded_by(self, guards: tuple[Guard, ...]) -> "Terms":
        """With these in place of all the project's guards."""
        return self.model_copy(update={"guards": guards, "entry_guards": (), "skipped_guards": ()})
