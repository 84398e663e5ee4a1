"""`rebut list` and `rebut show`."""

from typing import TYPE_CHECKING

import click

from rebut.cli.options import common_options
from rebut.cli.output import print_json, print_text, unfinished
from rebut.core.quoting import one_line

if TYPE_CHECKING:
    from rebut.api.project import Listing


@click.command("list")
@common_options
def list_(as_json: bool, root: str | None) -> None:
    """List this project's debates, newest first."""
    from rebut.api.project import debates

    listings = debates(root=root)
    if as_json:
        print_json([listing.to_json() for listing in listings])
    elif listings:
        click.echo("\n".join(map(line, listings)))
    else:
        click.echo("No debates here yet. Start one with `rebut duel DOC`, `rebut verify` or `rebut pair`.")


@click.command()
@click.argument("id")
@common_options
def show(id: str, as_json: bool, root: str | None) -> None:
    """Show a debate. ID may be any unique prefix."""
    from rebut.api import project

    result = project.show(id, root=root)
    if as_json:
        print_json(result.to_json(transcript=True))
    else:
        print_text("\n\n".join(filter(None, (result.text, unfinished(result)))), paged=True)


def line(listing: "Listing") -> str:
    topic = listing.topic if len(listing.topic) <= 60 else f"{listing.topic[:59]}…"
    columns = (topic, listing.status, f"{listing.turns} turns", listing.outcome or "pending")
    return one_line(f"{listing.id} — {' | '.join(columns)} | {listing.created[:16].replace('T', ' ')}")
