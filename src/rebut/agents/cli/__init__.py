"""The agent CLIs, run headless on the user's own login.

Each module here is one CLI: it has the program's name, and holds its subclass of `AgentCli` as `CLI`.
The names come from the folder's listing, so that `list` and `--help` import none of them.
"""

import os
import shutil
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rebut.agents.base import Agent, Binding
    from rebut.agents.cli.common.agent import AgentCli

NAMES = tuple(sorted(module.name for module in iter_modules(__path__) if not module.ispkg))


@cache
def named(name: str) -> "type[AgentCli]":
    cli: type[AgentCli] = import_module(f"{__name__}.{name}").CLI
    return cli


def build(binding: "Binding") -> "Agent":
    return named(binding.kind)(binding)


def installed() -> list[str]:
    return [name for name in NAMES if shutil.which(name)]


def host() -> str | None:
    """The CLI that rebut was started from."""
    return next((name for name in NAMES if os.environ.get(named(name).host_marks[0])), None)


def mark_host(name: str) -> None:
    """Make `host` find this CLI, in child processes too. Any other name is ignored."""
    if name in NAMES:
        os.environ.setdefault(named(name).host_marks[0], "1")


def unmarked() -> dict[str, str]:
    """Blanks for the host's marks: a CLI that finds them acts as a part of the session that started rebut."""
    return {mark: "" for name in NAMES for mark in named(name).host_marks if mark in os.environ}
