"""`rebut install`."""

import click

from rebut.ui.cli.options import common_options
from rebut.ui.cli.output import print_json, print_text


@click.command()
@click.argument("client", type=click.Choice(["claude", "codex"], case_sensitive=False))
@click.option("--name", default="rebut", metavar="NAME", help="The server's name there (default rebut).")
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@click.option("--undo", is_flag=True, help="Take the server and the skills out again.")
@common_options
def install(client: str, name: str, dry_run: bool, undo: bool, as_json: bool, root: str | None) -> None:
    """Register the MCP server and the skills with Claude Code or Codex."""
    from rebut.ui.install.plan import plan

    planned = plan(client, name, undo=undo)
    if not as_json and (preview := planned.preview()):
        print_text(preview)
    if not dry_run:
        planned.apply()
    if as_json:
        print_json(planned.to_json() | {"applied": not dry_run})
    else:
        print_text(planned.ending(applied=not dry_run))
