"""`rebut watch`."""

import click

from rebut.errors import RebutError
from rebut.ui.cli.options import common_options, optional_id_argument
from rebut.ui.cli.output import print_json


@click.command()
@optional_id_argument
@click.option("--open", "in_browser", is_flag=True, help="Also open it in your browser.")
@common_options
def watch(id: str | None, in_browser: bool, as_json: bool, root: str | None) -> None:
    """Serve this project's debates as a live page, until Ctrl-C."""
    import signal
    import webbrowser
    from contextlib import suppress

    from rebut.engine.project import Project
    from rebut.web.server import Page

    with Project(root) as project:
        id = None if id is None else project.locate(id).id
    with Page(project.root) as page, suppress(KeyboardInterrupt):
        if page.error:
            raise RebutError(f"{page.error} To save a debate as a file instead: `rebut show ID --html FILE`.")
        if as_json:
            print_json({"card_url": page.url(id), "port": page.port, "mode": page.mode})
        else:
            click.echo(page.url(id))
            shared = "Another rebut serves it, and this one takes over when that ends. " * (
                page.mode == "reuse"
            )
            click.echo(f"{shared}Ctrl-C stops.", err=True)
        if in_browser:
            webbrowser.open(page.url(id))
        while True:
            signal.pause()
