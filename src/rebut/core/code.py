"""The engine tasks of a debate about code, and the events that they give."""

from dataclasses import dataclass
from typing import Literal

from rebut.core.events import Event
from rebut.core.model import Model
from rebut.core.scope import ScopeRead
from rebut.core.steps import EngineTask


@dataclass(frozen=True)
class SaveTree(EngineTask):
    """Freeze the working tree as it is now."""

    @property
    def stage(self) -> str:
        return "saving the tree"


class TreeSaved(Event):
    tree: str


class Guard(Model):
    """One of the project's own checks, which passes when every command exits 0."""

    name: str
    commands: tuple[str, ...]
    blocking: bool = True


class GuardRun(Model):
    guard: Guard
    result: Literal["passed", "failed", "not_run"]
    output: str = ""
    why: str = ""
    """For `not_run`: the cause, and the next step."""
    failures: tuple[str, ...] = ()
    """The tests that failed, where the output names them all."""
    preexisting: tuple[str, ...] = ()
    """Those of `failures` that fail in the same way on the base."""
    exercises: bool = False
    """It passed, and fails once the scope is blanked."""

    @property
    def excused(self) -> bool:
        """It failed, and every test that did fails in the same way on the base."""
        return bool(self.failures) and set(self.failures) <= set(self.preexisting)


@dataclass(frozen=True)
class RunGuards(EngineTask):
    guards: tuple[Guard, ...]
    tree: str
    base: str | None
    scope: tuple[str, ...] = ()
    """Files to blank, to learn whether a passing guard exercises them."""

    @property
    def stage(self) -> str:
        return "running the guards"


class GuardsRan(Event):
    runs: tuple[GuardRun, ...]


CODE_EVENTS: tuple[type[Event], ...] = (ScopeRead, TreeSaved, GuardsRan)
