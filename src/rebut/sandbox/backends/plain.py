"""No confinement. It only makes sure that no process is left behind."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from rebut.sandbox.policy import Backend, Policy


class Plain(Backend):
    confines = False

    def __init__(self, name: str) -> None:
        self.name = name

    def wrap(self, policy: Policy, argv: Sequence[str]) -> list[str]:
        return supervised(argv)


def supervised(argv: Sequence[str], *, rules: Path | None = None) -> list[str]:
    """The command that runs `argv` under the supervisor, and under Landlock if there are `rules`."""
    # With no variables and no site-packages, Python starts quickly and can import nothing from a view.
    python = [sys.executable, "-E", "-S"]
    return [
        *python,
        str(Path(__file__).with_name("supervisor.py")),
        str(os.getpid()),
        str(rules or ""),
        *argv,
    ]
