"""pydantic's validation errors, as a place and a problem that a message can name."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import ValidationError


@dataclass(frozen=True)
class Invalid:
    steps: tuple[str | int, ...]
    """The keys and list indexes that lead to the value."""
    kind: str
    """pydantic's name for the error, such as `missing`."""
    problem: str

    @property
    def key(self) -> str:
        """`findings.0.line`"""
        return ".".join(map(str, self.steps))

    @property
    def json_path(self) -> str:
        """`findings[0].line`"""
        return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.steps).lstrip(
            "."
        )

    def __str__(self) -> str:
        return f"{self.key[:100]}: {self.problem}"


def explain(error: ValidationError, wording: Mapping[str, str] | None = None) -> list[Invalid]:
    """`wording` replaces pydantic's message for some kinds of error, in the terms of the reader's format."""
    return [
        Invalid(found["loc"], found["type"], (wording or {}).get(found["type"], found["msg"]))
        for found in error.errors()
    ]
