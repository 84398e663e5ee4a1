"""`rebut duel` and `rebut revise`."""

import sys
from typing import Any

import click

from rebut.commands import requests
from rebut.errors import InputError
from rebut.ui.cli.options import id_argument, options_of, watched
from rebut.ui.cli.output import command, finish, print_diff, print_json, seat_flag


@click.command()
@click.argument("document", metavar="DOC", type=click.Path(readable=False, allow_dash=True))
@click.option("--participant-name", "name", metavar="NAME", help="Take one seat only, under this name.")
@options_of(requests.DuelRequest)
def duel(document: str, name: str | None, as_json: bool, **options: Any) -> int:
    """Have two participants argue over a document, and agree on edits to it.

    DOC is Markdown, MDX, reStructuredText, AsciiDoc or plain text; - reads standard input. The duel never
    changes it: `rebut revise` does.

    Running the same command again resumes an unfinished duel. To take part yourself, give
    --participant-name and no --agent, and follow what is printed.
    """
    from rebut import api

    if document == "-" and (not sys.stdin or sys.stdin.isatty()):
        raise InputError("Nothing is piped in. Run `rebut duel - < FILE`, or name the file.")
    source = sys.stdin.buffer if document == "-" else document
    result = (
        watched(api.duel, source, **options) if name is None else watched(api.join, source, name, **options)
    )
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
@options_of(requests.ReviseRequest)
def revise(id: str, points: tuple[str, ...], apply: bool, as_json: bool, root: str | None) -> int:
    """Print a duel's agreed edits as a patch, or write them to the document.

    Name points, such as P1 P4, to take their edits alone, whether agreed or not. An edit that does not
    fit is named and left out, and the exit status is then 3.
    """
    from rebut import api

    revised = api.revise(id, points, apply=apply, root=root)
    if as_json:
        print_json(revised.to_json())
        return revised.exit_status
    if sys.stdout.isatty():
        print_diff(revised.patch)
    else:
        click.echo(revised.patch_bytes, nl=False)
    click.echo(revised.report, err=True)
    return revised.exit_status
