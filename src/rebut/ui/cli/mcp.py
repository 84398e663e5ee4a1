"""`rebut mcp`."""

import signal
import sys

import click

from rebut.ui.cli.options import common_options


@click.command()
@common_options
def mcp(as_json: bool, root: str | None) -> None:
    """Serve this project's debates to an agent, over MCP on stdio.

    Your agent starts this itself, once `rebut install` has registered it.
    """
    if sys.stdin.isatty():
        click.echo("This waits for an agent to speak MCP to it. See `rebut install --help`.", err=True)
    # Claude Code ends a server this way. There is nothing to save: all that was accepted is on disk.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    from rebut.ui.mcp.server import serve

    serve(root)
