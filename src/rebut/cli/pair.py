"""`rebut pair` and `rebut undo`."""

from typing import Any

import click

from rebut.cli.options import common_options, running_options
from rebut.cli.output import finish, on_terminal, print_json, print_text
from rebut.core.quoting import one_line


@click.command()
@click.argument("task", required=False)
@click.option("--pair", "name", metavar="NAME", help="One of .ratchet/pairs, or `default` for the built-in.")
@click.option("--base", metavar="REF", help="Compare with this (default: where the branch left main).")
@click.option("--max-rounds", type=int, metavar="N", help="Escalate after N rounds, 1 to 10 (default 3).")
@click.option("--escalation", metavar="P", help="human (the default), tiebreaker, both, none or promote.")
@click.option("--guard", "guards", multiple=True, metavar="CMD", help="A command that must pass. Repeatable.")
@running_options
def pair(task: str | None, as_json: bool, **options: Any) -> int:
    """Have one agent make or defend a change, and another attack it.

    With no TASK, the debate is over the change that is already there. The generative seat edits your
    files: `rebut show ID --diff` shows how, and `rebut undo ID` takes it back.
    """
    from rebut.api import pair as api
    from rebut.cli.live import LiveView

    try:
        with LiveView() as view:
            result = api.pair(task, watcher=view, **options)
    except api.NoPairFits as error:
        if as_json or not on_terminal():
            raise
        from rebut.cli.menus import choose

        name = choose("Which pair should take this?", {name: name for name in error.names})
        return click.get_current_context().forward(pair, name=name) if name else 0
    return finish(result, as_json=as_json, detached=options["detach"])


@click.command()
@click.argument("id")
@click.option("--round", type=int, metavar="N", help="Only the edits of this round.")
@click.option("--redo", is_flag=True, help="Take back the last undo.")
@common_options
def undo(id: str, as_json: bool, **options: Any) -> None:
    """Take back what a pair debate did to your files, and keep what you changed since."""
    from rebut.api import edits

    undone = edits.undo(id, **options)
    if as_json:
        print_json({"id": undone.id, "files": undone.files})
    elif not undone.files:
        print_text("There was nothing to take back: no file was changed.")
    else:
        back = "" if options["redo"] else f"\nTo take this back, run `rebut undo {undone.id} --redo`."
        print_text("\n".join(["Put back:", *(f"  {one_line(path)}" for path in undone.files)]) + back)
