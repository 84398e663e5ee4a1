"""`rebut completion`."""

import click
from click.shell_completion import get_completion_class

from rebut.ui.cli.output import print_json


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.pass_context
def completion(context: click.Context, shell: str, as_json: bool) -> None:
    """Print a script that completes commands, flags and ids.

    Add `eval "$(rebut completion bash)"` to your shell's start-up file.
    """
    completer = get_completion_class(shell)
    assert completer
    script = completer(context.find_root().command, {}, "rebut", "_REBUT_COMPLETE").source()
    if as_json:
        print_json({"script": script})
    else:
        click.echo(script)
