"""Failures that rebut expects. Each message names the cause and the next step."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class RebutError(Exception):
    """The work could not be finished."""

    exit_status = 4


class InputError(RebutError):
    """The user asked for something that cannot be done as asked."""

    exit_status = 2


class AgentError(RebutError):
    """An agent gave no answer: it crashed, or its provider failed."""

    def __init__(self, message: str, *, retry: bool = False, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry = retry
        self.retry_after = retry_after


def did_you_mean(wrong: str, real: Iterable[str]) -> str:
    """A sentence that offers near names, with a leading space; empty when none is near."""
    near = get_close_matches(wrong, list(real), n=3)
    return f" Did you mean {' or '.join(near)}?" if near else ""


def some_of(names: Sequence[str], most: int = 8) -> str:
    """The first few names for a message, and how many more there are."""
    more = f" and {len(names) - most:,} more" if names[most:] else ""
    return ", ".join(names[:most]) + more
