"""`rebut continue`, `rebut verdict`, `rebut delete` and `rebut prune`."""

from functools import partial
from typing import Any

import click

from rebut.engine.format import format_named
from rebut.errors import InputError, some_of
from rebut.ui.cli.options import common_options, optional_id_argument, running_options
from rebut.ui.cli.output import finish, print_json, print_text
from rebut.ui.cli.picking import can_ask, given_or_picked

_WAYS = ("resume", "restart", "abandon", "another_round")


@click.command("continue")
@optional_id_argument
@click.option("--resume", is_flag=True, help="Go on at the turn that is missing.")
@click.option("--restart", is_flag=True, help="Start a pair debate again at round 1.")
@click.option("--abandon", is_flag=True, help="End a pair debate as rejected.")
@click.option("--another-round", is_flag=True, help="Give an escalated pair debate one more round.")
@click.option("--note", default="", help="Something for every seat to read.")
@click.option("--guard", "guards", multiple=True, metavar="CMD", help="Replace a pair's guards. Repeatable.")
@running_options
def continue_(id: str | None, as_json: bool, root: str | None, **options: Any) -> int:
    """Go on with an interrupted or escalated debate."""
    from rebut.engine.project import show
    from rebut.engine.steering import resume
    from rebut.ui.cli.live import LiveView

    ways = [way.replace("_", "-") for way in _WAYS if options.pop(way)]
    if len(ways) > 1:
        raise InputError(f"--{ways[0]} and --{ways[1]} exclude each other. Give one of them.")
    if not (id := given_or_picked(id, root, as_json)):
        return 0
    if ways:
        options["how"] = ways[0]
    elif can_ask(as_json):
        from rebut.ui.cli.menus import Menus

        menus = Menus(root, options)
        return menus.run(partial(menus.continuing, show(id, root=root)))
    else:
        found = show(id, root=root)
        format_named(found.format).require_way(found)
    with LiveView() as view:
        result = resume(id, root=root, watcher=view, **options)
    return finish(result, as_json=as_json, detached=options["detach"])


@click.command()
@optional_id_argument
@click.argument("decision", required=False, type=click.Choice(["accept", "modify", "reject"], False))
@click.option("--reason", help="Why, for the record.")
@click.option("--require", multiple=True, metavar="TEXT", help="A change that must be made. Repeatable.")
@common_options
def verdict(id: str | None, as_json: bool, root: str | None, **given: Any) -> int:
    """Settle a debate that waits for a person."""
    from rebut.engine import steering

    if not (id := given_or_picked(id, root, as_json)):
        return 0
    if given["decision"] is None or given["reason"] is None:
        if not can_ask(as_json):
            raise InputError(
                f"A verdict needs both parts: `rebut verdict {id} accept|modify|reject --reason TEXT`."
            )
        from rebut.ui.cli.menus import ask_verdict

        steering.check_verdict(id, root=root)
        if not (given := ask_verdict(**given) or {}):
            return 0
    return finish(steering.verdict(id, root=root, **given), as_json=as_json)


@click.command()
@optional_id_argument
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@common_options
def delete(id: str | None, yes: bool, as_json: bool, root: str | None) -> None:
    """Delete a debate, its record and its frozen code. A pair's edits stay, and can no longer be undone."""
    from rebut.engine import steering
    from rebut.engine.project import Project

    if not (id := given_or_picked(id, root, as_json)):
        return
    with Project(root) as project:
        id = project.locate(id).id
    if not yes:
        if not can_ask(as_json):
            raise InputError(f"Deleting {id} cannot be undone. Add --yes to go on.")
        from rebut.ui.cli.menus import confirm_deleting

        if not confirm_deleting(id):
            print_text(f"Kept {id}.")
            return
    steering.delete(id, root=root)
    if as_json:
        print_json({"id": id, "deleted": True})
    else:
        print_text(f"Deleted {id}.")


@click.command()
@click.option(
    "--older-than",
    type=click.IntRange(0, 100_000),
    metavar="DAYS",
    help="Also delete the ended debates that began earlier, and with them their records and undos.",
)
@click.option("--yes", "-y", is_flag=True, help="Do not ask before deleting debates.")
@common_options
def prune(older_than: int | None, yes: bool, as_json: bool, root: str | None) -> None:
    """Free the space in .rebut that no debate needs."""
    from rebut.engine import steering

    ids = [] if older_than is None else steering.ended_before(older_than, root=root)
    if ids and not yes:
        which = some_of(ids, 5)
        if not can_ask(as_json):
            raise InputError(f"Deleting {which} cannot be undone. Add --yes to go on.")
        from rebut.ui.cli.menus import confirm_pruning

        ids = ids if confirm_pruning(which, older_than or 0) else []
    freed = steering.prune(delete=ids, root=root)
    if as_json:
        print_json({"deleted": ids, "freed_bytes": freed})
    else:
        deleted = f"Deleted {len(ids):,} debate{'s' * (len(ids) > 1)}. " if ids else ""
        amount = f"{freed / 1e6:,.1f} MB" if freed >= 100_000 else f"{freed:,} bytes"
        print_text(deleted + (f"Freed {amount} of frozen code." if freed else "There is nothing to free."))
