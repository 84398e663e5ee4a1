"""`rebut watch`."""

import click

from rebut.cli.options import common_options
from rebut.cli.output import print_json


@click.command()
@click.argument("id", required=False)
@common_options
def watch(id: str | None, as_json: bool, root: str | None) -> None:
    """Serve this project's debates as a live page, until Ctrl-C."""
    import threading
    from contextlib import suppress

    from rebut.api.project import Project
    from rebut.web.server import Page

    with Project(root) as project:
        id = project.find(id).id if id else None
    with Page(project.root) as page, suppress(KeyboardInterrupt):
        if as_json:
            print_json({"url": page.url(id), "port": page.port, "mode": page.mode})
        else:
            click.echo(page.url(id))
        threading.Event().wait()
