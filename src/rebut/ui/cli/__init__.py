"""The `rebut` command. A command imports the engine only once it runs, so that the others start fast."""

import sys
from importlib import import_module

import click

from rebut.engine.format import modules
from rebut.errors import RebutError
from rebut.ui.cli.options import root_option
from rebut.ui.cli.output import fail, on_terminal
from rebut.ui.cli.streams import prepare_streams

_COMMANDS = {
    "list": "debates:list_",
    "show": "debates:show",
    "continue": "steering:continue_",
    "verdict": "steering:verdict",
    "delete": "steering:delete",
    "prune": "steering:prune",
    "wait": "seats:wait",
    "say": "seats:say",
    "watch": "watch:watch",
    "mcp": "mcp:mcp",
    "install": "install:install",
    "doctor": "doctor:doctor",
    "completion": "completion:completion",
}


def _of_formats() -> dict[str, click.Command]:
    return {command.name: command for module in modules("command") for command in module.COMMANDS}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_of_formats(), *_COMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return _of_formats().get(cmd_name)
        module, name = _COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), name)
        return command


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@root_option
@click.version_option(package_name="rebut", message="rebut %(version)s")
@click.pass_context
def rebut(context: click.Context, root: str | None) -> int:
    """AI agents argue over a document or code; rebut checks their evidence and gives the verdict.

    With no command, on a terminal, rebut lets you pick a debate and what to do with it.

    Exit status: 0 passed, 1 risky or rejected, 2 bad input, 3 a person must decide, 4 could not finish.
    """
    context.obj = root
    if context.invoked_subcommand is not None:
        return 0
    if not on_terminal():
        click.echo(context.get_help())
        return 0
    from rebut.ui.cli.menus import Menus

    menus = Menus(root)
    return menus.run(menus.browse)


def main() -> None:
    prepare_streams()
    try:
        sys.exit(rebut.main(prog_name="rebut", standalone_mode=False))
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "rebut"
        fail(f"{error.format_message()} See `{command} --help`.", 2)
    except click.ClickException as error:
        fail(error.format_message(), 2)
    except RebutError as error:
        fail(str(error), error.exit_status)
    except click.Abort:
        fail("Stopped. No accepted turn is lost: `rebut continue ID --resume` goes on from here.", 130)
    except OSError as error:
        fail(f"{error}. Fix that, and run the command again.", RebutError.exit_status)
    except SystemExit:
        raise
    except BaseException as error:  # Python would exit with 1, which means that the code is risky.
        from rebut.engine.crashes import crash_message

        fail(crash_message(error), RebutError.exit_status)
