"""No fence at all: only the promise that no process is left behind."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from rebut.sandbox.fence import Backend, Fence


class Plain(Backend):
    def __init__(self, name: str) -> None:
        self.name = name

    def wrap(self, fence: Fence, argv: Sequence[str]) -> list[str]:
        return kept(argv)


def kept(argv: Sequence[str]) -> list[str]:
    return [*script("keeper.py"), str(os.getpid()), *argv]


def script(name: str) -> list[str]:
    # Isolated and without site-packages: it starts in 10 ms, and nothing in a view can be imported.
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name(name))]
