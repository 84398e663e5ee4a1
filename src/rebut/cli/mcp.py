"""`rebut mcp`."""

import click

from rebut.cli.options import common_options


@click.command()
@common_options
def mcp(as_json: bool, root: str | None) -> None:
    """Serve this project's debates to an agent, over MCP on stdio.

    Your agent starts this itself, once `rebut install` has registered it.
    """
    from rebut.mcp.server import serve

    serve(root)
