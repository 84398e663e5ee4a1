"""The base class of every agent, with what it is built from and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

from rebut.core.answers import Answer
from rebut.core.brief import Brief
from rebut.core.events import UNKNOWN_MODEL, Usage
from rebut.sandbox import Workspace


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
    has_tools: bool = False
    room: int | None = None
    """How many tokens of the subject fit in one brief; None for any number."""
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
