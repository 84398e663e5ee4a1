"""How much one command may spend."""

from dataclasses import dataclass, field

from rebut.core.events import Usage


@dataclass
class Budget:
    """Checked before each turn, so the turns under way can overshoot it: cutting one short would waste it."""

    max_cost: float | None = None
    max_tokens: int | None = None
    spent: Usage = field(default_factory=Usage)
    _uncounted: set[str] = field(default_factory=set)

    def charge(self, seat: str, usage: Usage) -> str | None:
        """Gives a warning, once for each seat, if a limit cannot see what the seat spends."""
        self.spent += usage
        if seat in self._uncounted:
            return None
        if self.max_tokens is not None and not usage.tokens:
            warning = f"{seat} reports no tokens, so --max-tokens does not limit it."
        elif self.max_cost is not None and usage.cost is None:
            instead = " Use --max-tokens." if usage.tokens and self.max_tokens is None else ""
            warning = f"{seat} has no known price, so --max-cost does not limit it.{instead}"
        else:
            return None
        self._uncounted.add(seat)
        return warning

    @property
    def exhausted(self) -> str | None:
        if self.max_tokens is not None and self.spent.tokens >= self.max_tokens:
            return f"The budget of {self.max_tokens:,} tokens is used up ({self.spent.tokens:,} spent)."
        if self.max_cost is not None and (cost := self.spent.cost or 0) >= self.max_cost:
            return f"The budget of ${self.max_cost:g} is used up (${cost:.4g} spent)."
        return None
