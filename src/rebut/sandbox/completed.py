"""What a command or a program did, and what the sandbox withheld from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Step = Literal["install", "build", "start"]


@dataclass(frozen=True)
class Limits:
    network: bool = False
    loopback: bool = True
    """Whether it could open a port and connect to it."""
    loopback_advice: str = ""
    dropped_variables: frozenset[str] = frozenset()
    """The user's variables that it did not get."""
    stale_dependencies: tuple[str, ...] = ()
    """The tree's dependency files that the installed packages may not match."""
    stale_advice: str = ""


@dataclass(frozen=True)
class Completed:
    status: int | None
    """None when it timed out."""
    stdout: str
    stderr: str
    timed_out: bool = False
    failed_step: Step | None = None
    """The step that kept the command from running. The status and the output are then that step's."""
    limits: Limits = Limits()
    files: Mapping[str, str] = field(default_factory=dict)
    """The text of the files that it wrote into `$REBUT_OUTPUT`, and of those that were to be collected."""

    @property
    def output(self) -> str:
        """Both streams. A command's are interleaved, and all in `stdout`."""
        apart = "\n" if self.stdout and self.stderr and not self.stdout.endswith("\n") else ""
        return self.stdout + apart + self.stderr

    def as_failure_of(self, step: Step) -> "Completed":
        ending = "did not end in time" if self.timed_out else "failed"
        output = f"`{step}` in [run] of rebut.toml {ending}:\n{self.output}"
        return Completed(self.status or 1, output, "", failed_step=step)
