"""The arguments and flags that commands share, and those that a request's fields give."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import MISSING, Field, fields
from typing import Any, Literal, TypeVar, get_args, get_origin

import click

from rebut.commands.requests import Request
from rebut.engine.result import Listing, Result
from rebut.errors import InputError, RebutError
from rebut.ui.cli.output import NONE_YET, line, on_terminal

F = TypeVar("F", bound=Callable[..., Any])


def _or_inherited(context: click.Context, _: click.Parameter, value: str | None) -> str | None:
    inherited: str | None = context.obj
    return inherited if value is None else value


def debate_ids(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    with suppress(RebutError):
        listed = listings(context.params.get("root") or context.find_root().params.get("root"))
        return [debate.id for debate in listed if debate.id.startswith(start) and debate.id.isprintable()]
    return []


def listings(root: str | None) -> list[Listing]:
    from rebut.team import open_project

    with open_project(root) as project:
        return project.debates()


id_argument = click.argument("id", shell_complete=debate_ids)
optional_id_argument = click.argument("id", required=False, shell_complete=debate_ids)

root_option = click.option(
    "-C", "root", metavar="DIR", callback=_or_inherited, help="The project's root, if not the one found."
)


def common_options(command: F) -> F:
    """Adds `as_json` and `root`."""
    as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
    return as_json(root_option(command))


def options_of(kind: type[Request], *, without: Collection[str] = ()) -> Callable[[F], F]:
    """Adds `as_json`, `root`, and a flag for each field of the request that has a help text."""

    def decorate(command: F) -> F:
        command = common_options(command)
        # A command's own flags stand before those that it shares.
        for own in reversed([vars(base).get("__annotations__", {}) for base in kind.__mro__]):
            for field in reversed(fields(kind)):
                if field.name in own and field.metadata.get("help") and field.name not in without:
                    command = _option(field)(command)
        return command

    return decorate


def _option(field: "Field[Any]") -> Callable[[F], F]:
    flag = f"--{field.metadata['flag'] or field.name.replace('_', '-')}"
    types = get_args(field.type) or (field.type,)
    settings: dict[str, Any] = {"help": field.metadata["help"]}
    settings |= {"required": True} if field.default is MISSING else {"default": field.default}
    if bool in types:
        both_ways = f"/--no-{flag[2:]}" if field.default is None else ""
        return click.option(flag + both_ways, field.name, is_flag=True, **settings)
    words = [word for one in types if get_origin(one) is Literal for word in get_args(one)]
    return click.option(
        flag,
        field.name,
        type=click.Choice(words, False) if words else next((t for t in (str, int, float) if t in types), str),
        multiple=get_origin(field.type) is Sequence,
        metavar=field.metadata["metavar"] or None,
        **settings,
    )


MOST_OFFERED = 500


def can_ask(as_json: bool) -> bool:
    return on_terminal() and not as_json


def given_or_picked(id: str | None, root: str | None, as_json: bool) -> str | None:
    """None if the person cancels."""
    if id is None and can_ask(as_json):
        return pick(root)
    if not id:
        raise InputError("The debate's ID is missing. `rebut list` has them all.")
    return id


def pick(root: str | None) -> str | None:
    from rebut.ui.cli.questions import Choice, choose

    if not (found := listings(root)):
        raise InputError(NONE_YET)
    older = f" These are the newest {MOST_OFFERED}; `rebut list` has all." * (len(found) > MOST_OFFERED)
    return choose(f"Which debate?{older}", [Choice(line(one), one.id) for one in found[:MOST_OFFERED]])


def watched(start: Callable[..., Result], *subject: object, **options: Any) -> Result:
    """Run a debate with its turns shown as they land."""
    from rebut.ui.cli.live import LiveView

    with LiveView() as view:
        return start(*subject, watcher=view, **options)
