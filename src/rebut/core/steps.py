"""What a seat may touch."""

from dataclasses import dataclass
from enum import StrEnum

from rebut.core.events import Closed


class Access(StrEnum):
    READ = "read"
    """Read the project."""
    RUN = "run"
    """Also run commands, in a throw-away view."""
    WRITE = "write"
    """Also change the user's files, apart from `.git`, `.rebut` and `.ratchet`."""


@dataclass(frozen=True)
class Due:
    """A turn that a seat owes."""

    seat: str
    phase: str
    round: int
    access: Access = Access.READ


@dataclass(frozen=True)
class Ask:
    """Hear these seats, all at once. With none, the debate waits for something from outside."""

    due: tuple[Due, ...] = ()


@dataclass(frozen=True)
class EngineTask:
    """Work for the engine itself. The runner does it, and logs the event that it gives."""

    @property
    def stage(self) -> str:
        return "preparing"


@dataclass(frozen=True)
class CommandTask(EngineTask):
    """Work on the user's checkout. The runner returns for it, and the debate's command does it."""


@dataclass(frozen=True)
class Stop(EngineTask):
    """Interrupt the debate, over something that a person must fix."""

    reason: str


Step = Ask | EngineTask | Closed
