"""docs/commands.md is written from the commands themselves."""

from pathlib import Path

import click
from inline_snapshot import external_file

from rebut.ui.cli import rebut

PAGE = Path(__file__).parents[2] / "docs/commands.md"
OPENING = """# Commands

What `--help` prints for each command.
`pytest tests/adoption/test_commands.py --inline-snapshot=fix` writes this page.
"""


def sections(command, name, parent=None):
    context = click.Context(command, parent, name, terminal_width=100, **command.context_settings)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    if isinstance(command, click.Group):
        for inner in command.list_commands(context):
            if not (found := command.get_command(context, inner)).hidden:
                yield from sections(found, inner, context)


def test_the_reference_matches_the_help():
    assert "\n".join([OPENING, *sections(rebut, "rebut")]) == external_file(PAGE, format=".txt")
