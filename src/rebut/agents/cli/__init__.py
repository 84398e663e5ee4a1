"""The agent CLIs, run headless on the user's own login.

To add one, write a module of its name that ends in `build = ItsHarness`, and give it a line in `MARKS`.
"""

import os
import shutil
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rebut.agents.base import Agent, Binding

MARKS = {
    "claude": (
        "CLAUDECODE",
        "CLAUDE_CODE_ENTRYPOINT",
        "CLAUDE_CODE_SESSION_ID",
        "CLAUDE_CODE_CHILD_SESSION",
        "CLAUDE_CODE_SSE_PORT",
    ),
    "codex": ("CODEX_THREAD_ID", "CODEX_SESSION_ID", "CODEX_SANDBOX"),
    "gemini": ("GEMINI_CLI", "GEMINI_CLI_IN_SHELL"),
    "opencode": ("OPENCODE", "OPENCODE_PID"),
}
"""The variables that each one sets for the commands that it runs. It always sets the first."""

NAMES = tuple(MARKS)


def installed() -> list[str]:
    return [name for name in NAMES if shutil.which(name)]


def host() -> str | None:
    """The harness that rebut was started from."""
    return next((name for name, marks in MARKS.items() if os.environ.get(marks[0])), None)


def build(binding: "Binding") -> "Agent":
    agent: Agent = import_module(f"{__name__}.{binding.kind}").build(binding)
    return agent
