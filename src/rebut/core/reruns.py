"""The engine tasks that try known runs again. Neither calls a model."""

from dataclasses import dataclass
from typing import Literal

from rebut.core.code import GuardRun
from rebut.core.events import Event
from rebut.core.evidence import Finding, Run
from rebut.core.model import Model
from rebut.core.steps import EngineTask

Since = Literal["open", "fixed", "stale", "new"]


@dataclass(frozen=True)
class RerunProofs(EngineTask):
    """Try earlier findings on a later tree. The evidence of each is the runs that reproduced it."""

    findings: tuple[Finding, ...]
    tree: str
    base: str | None
    guards: tuple[GuardRun, ...]

    @property
    def stage(self) -> str:
        return "rerunning earlier proofs"


class Rerun(Model):
    since: Since
    why: str = ""
    finding: Finding
    """With its line and its runs as they are now."""


class ProofsRerun(Event):
    reruns: tuple[Rerun, ...]


@dataclass(frozen=True)
class TryFixes(EngineTask):
    """Learn whether one finding's fix makes another's run pass."""

    trials: tuple[tuple[str, Finding, str, Run], ...]
    """A finding that has a fix, after its id; then another's id and its run."""
    tree: str

    @property
    def stage(self) -> str:
        return "merging duplicates"


class FixesTried(Event):
    fixed: tuple[tuple[str, str], ...]
    """The id of the finding whose fix it was, and of the one whose run passed with it."""
