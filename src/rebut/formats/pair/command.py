"""`rebut pair`, `rebut fix` and `rebut undo`."""

from typing import Any

import click

from rebut.errors import InputError
from rebut.text.quoting import one_line
from rebut.ui.cli.options import common_options, id_argument, optional_id_argument, running_options
from rebut.ui.cli.output import finish, print_diff, print_json, print_text
from rebut.ui.cli.picking import can_ask, given_or_picked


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
    from rebut.formats.pair import start
    from rebut.ui.cli.live import LiveView

    try:
        with LiveView() as view:
            result = start.pair(task, watcher=view, **options)
    except start.NoPairFits as error:
        if not can_ask(as_json):
            raise
        from rebut.formats.pair.menu import pick_pair

        name = pick_pair(error)
        return click.get_current_context().forward(pair, name=name) if name else 0
    return finish(result, as_json=as_json, detached=options["detach"])


@click.command()
@id_argument
@click.argument("findings", metavar="[FINDING]...", nargs=-1)
@click.option(
    "--keep-tests/--no-keep-tests",
    default=None,
    help="Keep the reproductions as tests. A terminal asks.",
)
@click.option("--max-rounds", type=int, metavar="N", help="The pair's limit, 1 to 10 (default 3).")
@click.option(
    "--guard", "guards", multiple=True, metavar="CMD", help="For the pair, in place of the review's."
)
@running_options
def fix(id: str, findings: tuple[str, ...], keep_tests: bool | None, as_json: bool, **options: Any) -> int:
    """Fix what a verify found: every critical or major finding that stands, or those named.

    Verified fixes are applied with no model call, and a pair takes the other findings. It ends with a
    recheck, whose exit status it gives. `rebut undo ID` takes it all back.
    """
    from rebut.formats.pair.fixing import start
    from rebut.ui.cli.live import LiveView

    if keep_tests is None and can_ask(as_json) and (ids := start.reproduced(id, findings, options["root"])):
        from rebut.formats.pair.menu import ask_keeping

        if (keep_tests := ask_keeping(id, ids)) is None:
            return 0
    with LiveView() as view:
        result = start.fix(id, findings, keep_tests=bool(keep_tests), watcher=view, **options)
    return finish(result, as_json=as_json, detached=options["detach"])


@click.command()
@optional_id_argument
@click.option("--round", type=int, metavar="N", help="Only the edits of this round.")
@click.option("--redo", is_flag=True, help="Take back the last undo.")
@click.option("--force", is_flag=True, help="Overwrite later changes that overlap with the edits.")
@common_options
def undo(id: str | None, round: int | None, redo: bool, as_json: bool, **options: Any) -> None:
    """Take back what a pair debate or a fix did to your files, and keep what you changed since."""
    from rebut.formats.pair import edits

    if redo and round is not None:
        raise InputError("--redo takes back the whole of the last undo. Leave out --round.")
    if not (id := given_or_picked(id, options["root"], as_json)):
        return
    done = edits.redo(id, **options) if redo else edits.undo(id, round=round, **options)
    if as_json:
        print_json(vars(done))
    elif not done.files:
        print_text("There was nothing to take back: no file was changed.")
    else:
        back = [] if redo else [f"To take this back, run `rebut undo {done.id} --redo`."]
        print_text("\n".join(["Put back:", *(f"  {one_line(path)}" for path in done.files), *back]))


def show_diffs(id: str, root: str | None, as_json: bool) -> None:
    from rebut.formats.pair import edits

    diffs = edits.diffs(id, root=root)
    if as_json:
        return print_json({"id": id, "diffs": [vars(diff) for diff in diffs]})
    rounds = (f"# {_heading(d.round)}{', before a restart' * d.set_aside}\n{d.diff}" for d in diffs)
    return print_diff("\n".join(rounds) or f"{id} changed no file.\n")


def _heading(round: int) -> str:
    return f"Round {round}" if round else "Written by rebut fix"


COMMANDS = (pair, fix, undo)
