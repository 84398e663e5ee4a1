"""`rebut duel`."""

from typing import Any

import click

from rebut.ui.cli.options import running_options
from rebut.ui.cli.output import command, finish, print_json, seat_flag


@click.command()
@click.argument("document", metavar="DOC", type=click.Path(readable=False))
@click.option("--topic", help="What to argue about (default: the document's first heading).")
@click.option("--participant-name", "name", metavar="NAME", help="Take one seat only, under this name.")
@click.option("--model-id", metavar="M", help="The model's name for the record, where the agent gives none.")
@click.option("--again", is_flag=True, help="Start anew, although this duel was argued to its end.")
@running_options
def duel(document: str, name: str | None, as_json: bool, **options: Any) -> int:
    """Have two participants argue over a Markdown document.

    Running the same command again resumes an unfinished duel. To take part yourself, give
    --participant-name and no --agent, and follow what is printed.
    """
    from rebut.formats.duel import start
    from rebut.ui.cli.live import LiveView

    with LiveView() as view:
        if name is None:
            result = start.duel(document, watcher=view, **options)
        else:
            result = start.join(document, name, watcher=view, **options)
    mine = [seat for seat in result.seats if seat["name"] == " ".join((name or "").split())]
    if result.outcome or not mine or mine[0]["agent"] != "open":
        return finish(result, as_json=as_json, detached=options["detach"])
    wait = command(result.root, "wait", result.id, *seat_flag(mine[0]["name"]))
    if as_json:
        print_json(result.to_json() | {"next": wait})
    else:
        click.echo(f"You have joined {result.id} as {mine[0]['name']}. To get your turn, run:\n  {wait}")
    return 0


COMMANDS = (duel,)
