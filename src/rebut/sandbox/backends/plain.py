"""No fence at all: only the promise that no process is left behind."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from rebut.sandbox.fence import Backend, Fence


class Plain(Backend):
    confines = False

    def __init__(self, name: str) -> None:
        self.name = name

    def wrap(self, fence: Fence, argv: Sequence[str]) -> list[str]:
        return kept(argv)


def kept(argv: Sequence[str], *, rules: Path | None = None) -> list[str]:
    """The command that runs `argv` under the keeper, and under Landlock if there are `rules`."""
    # With no variables and no site-packages, Python starts quickly and can import nothing from a view.
    python = [sys.executable, "-E", "-S"]
    return [*python, str(Path(__file__).with_name("keeper.py")), str(os.getpid()), str(rules or ""), *argv]
