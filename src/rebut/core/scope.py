"""The files that a debate judges, and those that it leaves out."""

from dataclasses import dataclass

from rebut.core.events import Event
from rebut.core.model import Model
from rebut.core.steps import EngineTask


class ScopeFile(Model):
    path: str
    text: str
    """Empty for a deleted file."""
    diff: str = ""
    """Against the base, where there is one."""
    deleted: bool = False

    @property
    def is_new(self) -> bool:
        return "\n--- /dev/null\n" in self.diff[:2000]


class Omission(Model):
    path: str
    why: str
    unread: bool = False
    """The file should have been judged and could not be, so nothing can be called safe."""


@dataclass(frozen=True)
class ReadScope(EngineTask):
    """Read `paths` (files or folders) from a tree; with none, what differs from the base."""

    tree: str
    base: str | None
    paths: tuple[str, ...] = ()

    @property
    def stage(self) -> str:
        return "reading the scope"


class ScopeRead(Event):
    files: tuple[ScopeFile, ...]
    omitted: tuple[Omission, ...] = ()
