"""`rebut continue`, `rebut verdict` and `rebut delete`."""

import sys
from typing import Any, Literal

import click

from rebut.cli.options import common_options, running_options
from rebut.cli.output import finish, print_json
from rebut.errors import InputError

_WAYS = ("resume", "restart", "abandon", "another_round")


@click.command("continue")
@click.argument("id")
@click.option("--resume", is_flag=True, help="Go on at the turn that is missing.")
@click.option("--restart", is_flag=True, help="Start a pair debate again at round 1.")
@click.option("--abandon", is_flag=True, help="End a pair debate as rejected.")
@click.option("--another-round", is_flag=True, help="Give an escalated pair debate one more round.")
@click.option("--note", default="", help="Something for every seat to read.")
@running_options
def continue_(id: str, as_json: bool, **options: Any) -> int:
    """Go on with an interrupted debate."""
    from rebut.api.steering import resume
    from rebut.cli.live import LiveView

    ways = [way.replace("_", "-") for way in _WAYS if options.pop(way)]
    if len(ways) > 1:
        raise InputError(f"--{ways[0]} and --{ways[1]} exclude each other. Give one of them.")
    if ways:
        options["how"] = ways[0]
    with LiveView() as view:
        result = resume(id, watcher=view, **options)
    return finish(result, as_json=as_json, detached=options["detach"])


@click.command()
@click.argument("id")
@click.argument("decision", type=click.Choice(["accept", "modify", "reject"], case_sensitive=False))
@click.option("--reason", required=True, help="Why, for the record.")
@click.option("--require", multiple=True, metavar="TEXT", help="A change that must be made. Repeatable.")
@common_options
def verdict(id: str, decision: Literal["accept", "modify", "reject"], as_json: bool, **options: Any) -> int:
    """Settle a debate that waits for a person."""
    from rebut.api import steering

    return finish(steering.verdict(id, decision, **options), as_json=as_json)


@click.command()
@click.argument("id")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@common_options
def delete(id: str, yes: bool, as_json: bool, root: str | None) -> None:
    """Delete a debate and its record."""
    from rebut.api import steering
    from rebut.api.project import Project

    with Project(root) as project:
        id = project.find(id).id
    if not yes and not sys.stdin.isatty():
        raise InputError(f"Deleting {id} cannot be undone. Add --yes to go on.")
    confirmed = yes or click.confirm(f"Delete {id} and its record for good?", err=True)
    if confirmed:
        steering.delete(id, root=root)
    if as_json:
        print_json({"id": id, "deleted": confirmed})
    else:
        click.echo(f"Deleted {id}." if confirmed else f"Kept {id}.")
