"""The base class of every agent, with what it is built from and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rebut.core.answers import Answer
from rebut.core.brief import Brief
from rebut.core.events import UNKNOWN_MODEL, Usage
from rebut.errors import AgentError, InputError
from rebut.sandbox import Workspace

FACTS = ("harness", "model", "small", "room", "has_tools")
"""The attributes of an agent that its seat records."""


class NotLoggedIn(AgentError):
    """The agent has no login or key that its provider accepts."""


class Busy(AgentError):
    """The provider is overloaded or limits the rate, which takes longer to pass than other failures."""

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message, retry=True, retry_after=retry_after)


@dataclass(frozen=True)
class Binding:
    """An `--agent` value, with what the user's config adds to it."""

    value: str
    """As the user wrote it: `claude:opus`, `cmd:./agent.py` or a slot's name."""
    kind: str
    argument: str = ""
    """What follows the colon: a model, a repository or a command line."""
    base_url: str | None = None
    api_key_env: str | None = None
    context: int | None = None
    """The model's context, in tokens."""
    instructions: str = ""
    reasoning_effort: str | None = None
    login: tuple[Path, ...] = ()
    """Where an `acp:` program keeps its login."""

    def require_effort(self, name: str, levels: Sequence[str] = ()) -> None:
        """Refuse a `reasoning_effort` that the agent `name` would ignore."""
        if self.reasoning_effort and self.reasoning_effort not in levels:
            offer = f"takes only {', '.join(levels)}. Change" if levels else "has no such setting. Remove"
            raise InputError(
                f"The slot {self.value!r} sets reasoning_effort = {self.reasoning_effort!r}, "
                f"but {name} {offer} that line."
            )


@dataclass(frozen=True)
class Reply:
    answer: Answer
    usage: Usage = field(default_factory=lambda: Usage(calls=1))
    model: str | None = None
    """The model that really answered, where the agent can tell."""


class Agent(ABC):
    """Fills one seat for one run, so it may keep a conversation between turns.

    Building one is quick, writes nothing, and raises `InputError` for what is missing: a program, a key.
    """

    harness: str = "unknown"
    """The program or provider that runs the model, as records and `--json` name it."""
    model: str = UNKNOWN_MODEL
    small: bool = False
    room: int | None = None
    """How many tokens of the subject fit in one brief; None for any number."""
    has_tools: bool = False
    """Whether it is known to read the project, and to run commands where its seat may."""
    provider: str = ""
    """Who sells its models, if that is known."""
    is_free: bool = False
    notice: str = ""
    """What the user should know before it is used."""
    _unreported = Usage()

    async def prepare(self, say: Callable[[str], None]) -> None:  # noqa: B027
        """Do the slow set-up, such as a download. The attributes above are final after this."""

    @abstractmethod
    async def speak(self, brief: Brief, workspace: Workspace) -> Reply:
        """Answer the brief, or raise `AgentError`.

        The mailbox judges the answer, and the runner retries and enforces the time limit by cancelling.
        """

    def take_unreported(self) -> Usage:
        """Usage that no reply has reported yet, such as that of a failed turn."""
        usage, self._unreported = self._unreported, Usage()
        return usage

    def close(self) -> None:  # noqa: B027
        """Release what the agent holds."""
