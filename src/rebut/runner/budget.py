"""How much one command may spend."""

from dataclasses import dataclass, field

from rebut.core.events import Usage


@dataclass
class Budget:
    """Checked before each call, so the calls under way can overshoot it."""

    max_cost: float | None = None
    max_tokens: int | None = None
    spent: Usage = field(default_factory=Usage)

    @property
    def exhausted(self) -> str | None:
        if self.max_tokens is not None and self.spent.tokens >= self.max_tokens:
            return f"The budget of {self.max_tokens:,} tokens is used up ({self.spent.tokens:,} spent)."
        if self.max_cost is not None and (cost := self.spent.cost or 0) >= self.max_cost:
            return f"The budget of ${self.max_cost:g} is used up (${cost:.4g} spent)."
        return None
