"""`rebut list` and `rebut show`."""

from pathlib import Path

import click

from rebut.engine.format import format_named
from rebut.errors import InputError
from rebut.ui.cli.options import common_options, optional_id_argument
from rebut.ui.cli.output import NONE_YET, line, on_terminal, print_debate, print_json, print_text
from rebut.ui.cli.picking import given_or_picked


@click.command("list")
@common_options
def list_(as_json: bool, root: str | None) -> None:
    """List this project's debates, newest first."""
    from rebut.engine.project import debates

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
    from rebut.engine import project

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
        from rebut.ui.cli.menus import Menus

        menus = Menus(root)
        return menus.run(menus.shown(project.show(id, root=root)))
    else:
        print_debate(project.show(id, root=root))
    return 0


def _show_diffs(id: str, root: str | None, as_json: bool) -> None:
    from rebut.engine.project import Project

    with Project(root) as project:
        summary = project.locate(id)
    commands = format_named(summary.format).module("command")
    if not (show_diffs := getattr(commands, "show_diffs", None)):
        raise InputError(f"{summary.id} is a {summary.format}, and only a pair debate edits files.")
    show_diffs(summary.id, root, as_json)


def _save_page(id: str, path: Path, root: str | None, as_json: bool) -> None:
    from rebut.engine.project import Project
    from rebut.web.card import save_html

    with Project(root) as project:
        save_html(project, id := project.locate(id).id, path)
    if as_json:
        print_json({"id": id, "html": str(path.absolute())})
    else:
        print_text(f"Saved {id} as {path}.")
