"""How a project's commands are run: the `[run]` table of `rebut.toml`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

DEFAULT_RUN_SECONDS = 60.0
LEAST_GUARD_SECONDS = 1800.0

ALLOW_VARIABLE = "REBUT_ALLOW"

Permission = Literal["install", "network", "localhost"]


@dataclass(frozen=True)
class RunSettings:
    install: str = ""
    build: str = ""
    start: str = ""
    timeout: float = DEFAULT_RUN_SECONDS
    env: Mapping[str, str] = field(default_factory=dict)
    """Set inside the sandbox, for commands only: a checkout may have chosen these."""
    pass_env: tuple[str, ...] = ()
    """Names or globs of the user's variables that commands get."""
    allowed: frozenset[Permission] = frozenset()
    base: str | None = None
    """The tree that the project's settings were read from, if not the live project."""

    @property
    def guard_seconds(self) -> float:
        """The limit for a whole test suite, a build or an install."""
        return max(self.timeout, LEAST_GUARD_SECONDS)
