"""`rebut list` and `rebut show`."""

import sys
from pathlib import Path
from shutil import get_terminal_size
from typing import TYPE_CHECKING

import click

from rebut.cli.options import common_options, optional_id_argument
from rebut.cli.output import on_terminal, print_json, print_text, unfinished
from rebut.core.quoting import one_line, printable
from rebut.errors import InputError

if TYPE_CHECKING:
    from rebut.api.project import Listing
    from rebut.api.result import Result

NONE_YET = "No debates here yet. Start one with `rebut pair`, `rebut verify` or `rebut duel DOC`."

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan", "#": "yellow"}


@click.command("list")
@common_options
def list_(as_json: bool, root: str | None) -> None:
    """List this project's debates, newest first."""
    from rebut.api.project import debates

    listings = debates(root=root)
    if as_json:
        print_json([listing.to_json() for listing in listings])
    else:
        click.echo("\n".join(map(line, listings)) or NONE_YET)


@click.command()
@optional_id_argument
@click.option("--diff", is_flag=True, help="Show what each round of a pair debate did to your files.")
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Save it as one web page.")
@common_options
def show(id: str | None, diff: bool, html: Path | None, as_json: bool, root: str | None) -> int:
    """Show a debate. ID may be any unique prefix."""
    from rebut.api import project

    if diff and html:
        raise InputError("--diff and --html exclude each other. The page holds the edits too.")
    if not (id := given_or_picked(id, root, as_json)):
        return 0
    if diff:
        _show_diffs(id, root, as_json)
    elif html:
        _save_page(id, html, root, as_json)
    elif as_json:
        print_json(project.show(id, root=root).to_json(transcript=True))
    elif on_terminal():
        from rebut.cli.menus import Menus

        menus = Menus(root)
        return menus.run(menus.shown(project.show(id, root=root)))
    else:
        print_debate(project.show(id, root=root))
    return 0


def can_ask(as_json: bool) -> bool:
    return on_terminal() and not as_json


def given_or_picked(id: str | None, root: str | None, as_json: bool) -> str | None:
    """None if the person cancels."""
    if id is None and can_ask(as_json):
        from rebut.cli.menus import pick

        return pick(root)
    if not id:
        raise InputError("The debate's ID is missing. `rebut list` has them all.")
    return id


def has_ways(result: "Result") -> bool:
    """Whether there is more than one way to continue a debate."""
    stopped = result.status in ("interrupted", "waiting")
    return result.format == "pair" and (stopped or result.outcome == "escalated")


def line(listing: "Listing") -> str:
    if listing.format == "pair":
        facts = listing.details
        # Only the log can tell whether an unfinished debate is being run.
        status = f"initiated ({listing.status})" if listing.logged and not listing.outcome else listing.stage
        columns = (facts["pair"], status, f"{facts['rounds']} rounds", facts["verdict"] or "pending")
    else:
        topic = listing.topic if len(listing.topic) <= 60 else f"{listing.topic[:59]}…"
        columns = (topic, listing.status, f"{listing.turns} turns", listing.outcome or "pending")
    return one_line(f"{listing.id} — {' | '.join(columns)} | {listing.created[:16].replace('T', ' ')}")


def print_debate(result: "Result") -> None:
    print_text(
        "\n\n".join(filter(None, (result.text, unfinished(result), _after_recovery(result)))), paged=True
    )


def _after_recovery(result: "Result") -> str:
    if not result.details.get("just_recovered"):
        return ""
    again = f"pair --pair {result.details['pair']}" if result.outcome else f"continue {result.id} --restart"
    return one_line(f"Run it again with `rebut {again}`, or remove it with `rebut delete {result.id}`.")


def _show_diffs(id: str, root: str | None, as_json: bool) -> None:
    from rebut.api import edits
    from rebut.api.project import Project

    with Project(root) as project:
        id = project.locate(id).id
    diffs = edits.diffs(id, root=root)
    if as_json:
        return print_json({"id": id, "diffs": [vars(diff) for diff in diffs]})
    rounds = (f"# Round {d.round}{', before a restart' * d.set_aside}\n{d.diff}" for d in diffs)
    text = printable("\n".join(rounds)) or f"{id} changed no file.\n"
    if not sys.stdout.isatty():
        return click.echo(text, nl=False)
    lines = [click.style(row, fg=_DIFF_COLOURS.get(row[:1])) for row in text.split("\n")[:-1]]
    is_long = len(lines) >= get_terminal_size().lines - 1
    return (click.echo_via_pager if is_long else click.echo)("\n".join(lines))


def _save_page(id: str, path: Path, root: str | None, as_json: bool) -> None:
    from rebut.api.project import Project
    from rebut.web.export import save_html

    with Project(root) as project:
        save_html(project, id := project.locate(id).id, path)
    if as_json:
        print_json({"id": id, "html": str(path.absolute())})
    else:
        print_text(f"Saved {id} as {path}.")
