"""The flags that commands share."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import click

from rebut.errors import RebutError

F = TypeVar("F", bound=Callable[..., Any])


def _or_inherited(context: click.Context, _: click.Parameter, value: str | None) -> str | None:
    inherited: str | None = context.obj
    return inherited if value is None else value


def _debate_ids(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    from rebut.engine.project import debates

    with suppress(RebutError):
        listed = debates(root=context.params.get("root") or context.find_root().params.get("root"))
        return [debate.id for debate in listed if debate.id.startswith(start) and debate.id.isprintable()]
    return []


id_argument = click.argument("id", shell_complete=_debate_ids)
optional_id_argument = click.argument("id", required=False, shell_complete=_debate_ids)

root_option = click.option(
    "-C", "root", metavar="DIR", callback=_or_inherited, help="The project's root, if not the one found."
)


def _allow(context: click.Context, _: click.Parameter, words: tuple[str, ...]) -> None:
    # A variable, so that it also reaches the process of a detached debate.
    if words:
        os.environ["REBUT_ALLOW"] = ",".join([*words, os.environ.get("REBUT_ALLOW", "")])


allow_option = click.option(
    "--allow",
    type=click.Choice(["install", "network", "localhost"]),
    multiple=True,
    expose_value=False,
    callback=_allow,
    help="Let the project's `install` run, or let commands use the network or, on macOS, localhost.",
)


def common_options(command: F) -> F:
    """Adds `as_json` and `root`."""
    as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
    return as_json(root_option(command))


def running_options(command: F) -> F:
    """Adds `as_json`, and the API's `Options`."""
    options = (
        click.option(
            "--agent",
            "agents",
            metavar="A",
            multiple=True,
            help="claude, codex, gemini, opencode, PROVIDER:MODEL, local, cmd:PROGRAM, acp:PROGRAM, open, "
            "or a slot. Repeat it to fill the seats in order.",
        ),
        click.option("--turn-timeout", type=float, metavar="S", help="Seconds for each turn (default 900)."),
        click.option(
            "--max-cost", type=float, metavar="USD", help="Stop once this command has spent so much."
        ),
        click.option("--max-tokens", type=int, metavar="N", help="Stop once it has used so many tokens."),
        allow_option,
        click.option("--no-sandbox", is_flag=True, help="Run in a plain copy. For use inside a container."),
        click.option("--detach", is_flag=True, help="Print the id and return; the debate goes on by itself."),
    )
    command = common_options(command)
    for option in reversed(options):
        command = option(command)
    return command
