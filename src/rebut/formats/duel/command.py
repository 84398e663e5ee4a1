"""`rebut duel`."""

import sys
from typing import Any

import click

from rebut.errors import InputError
from rebut.ui.cli.options import common_options, id_argument, running_options
from rebut.ui.cli.output import command, finish, print_diff, print_json, seat_flag


@click.command()
@click.argument("document", metavar="DOC", type=click.Path(readable=False, allow_dash=True))
@click.option("--topic", help="What to argue about (default: the document's title).")
@click.option("--participant-name", "name", metavar="NAME", help="Take one seat only, under this name.")
@click.option("--model-id", metavar="M", help="The model's name for the record, where the agent gives none.")
@click.option("--again", is_flag=True, help="Start anew, although this duel was argued to its end.")
@click.option(
    "--fail-on",
    type=click.Choice(["critical", "major", "minor"], case_sensitive=False),
    help="Exit 1 for an agreed point this grave or graver, and 3 for a disputed or unanswered one.",
)
@running_options
def duel(document: str, name: str | None, as_json: bool, **options: Any) -> int:
    """Have two participants argue over a document, and agree on edits to it.

    DOC is Markdown, MDX, reStructuredText, AsciiDoc or plain text; - reads standard input. The duel never
    changes it: `rebut revise` does.

    Running the same command again resumes an unfinished duel. To take part yourself, give
    --participant-name and no --agent, and follow what is printed.
    """
    from rebut.formats.duel import start
    from rebut.ui.cli.live import LiveView

    if document == "-" and (not sys.stdin or sys.stdin.isatty()):
        raise InputError("Nothing is piped in. Run `rebut duel - < FILE`, or name the file.")
    source = sys.stdin.buffer if document == "-" else document
    with LiveView() as view:
        if name is None:
            result = start.duel(source, watcher=view, **options)
        else:
            result = start.join(source, name, watcher=view, **options)
    mine = [seat for seat in result.seats if seat["name"] == " ".join((name or "").split())]
    if result.outcome or not mine or mine[0]["agent"] != "open":
        return finish(result, as_json=as_json, detached=options["detach"])
    wait = command(result.root, "wait", result.id, *seat_flag(mine[0]["name"]))
    if as_json:
        print_json(result.to_json() | {"next": wait})
    else:
        click.echo(f"You have joined {result.id} as {mine[0]['name']}. To get your turn, run:\n  {wait}")
    return 0


@click.command()
@id_argument
@click.argument("points", metavar="[POINT]...", nargs=-1)
@click.option("--apply", is_flag=True, help="Write the edits to the document.")
@common_options
def revise(id: str, points: tuple[str, ...], apply: bool, as_json: bool, root: str | None) -> int:
    """Print a duel's agreed edits as a patch, or write them to the document.

    Name points, such as P1 P4, to take their edits alone, whether agreed or not. An edit that does not
    fit is named and left out, and the exit status is then 3.
    """
    from rebut.formats.duel import revising

    revised = revising.revise(id, points, apply=apply, root=root)
    if as_json:
        print_json(revised.to_json())
        return revised.exit_status
    if sys.stdout.isatty():
        print_diff(revised.patch)
    else:
        click.echo(revised.patch_bytes, nl=False)
    click.echo(revised.report, err=True)
    return revised.exit_status


COMMANDS = (duel, revise)
