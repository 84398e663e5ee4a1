"""The manual's commands, programs and links are true."""

import re
import shlex
from pathlib import Path

import click
import pytest
from markdown_it import MarkdownIt
from support import debates
from support.agents import Scripted

from rebut.ui.cli import rebut

REPOSITORY = Path(__file__).parents[2]
PAGES = [REPOSITORY / "README.md", REPOSITORY / "examples/README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))


def pieces(page):
    tokens = MarkdownIt("js-default").parse(page.read_text())
    return [piece for token in tokens for piece in (token, *(token.children or ()))]


def code(page, language):
    return [piece.content for piece in pieces(page) if piece.type == "fence" and piece.info == language]


def flags(command):
    return {flag for parameter in command.get_params(click.Context(command)) for flag in parameter.opts}


@each_page
def test_every_command_and_flag_exists(page):
    spans = [piece.content for piece in pieces(page) if piece.type == "code_inline"]
    lines = [line for block in (*code(page, "sh"), *code(page, ""), *spans) for line in block.splitlines()]
    for line in lines:
        if found := re.search(r"(?:^|run )rebut ([a-z]+)\b([^#|]*)", line):
            command = rebut.get_command(click.Context(rebut), found[1])
            assert command, line
            words = [word.strip("[].") for word in shlex.split(found[2])]
            if isinstance(command, click.Group) and words:
                command = command.commands[words[0]]
            assert {word for word in words if word.startswith("--")} <= flags(command), line


@each_page
def test_every_link_leads_somewhere(page):
    links = [piece.attrs.get("href") or piece.attrs.get("src") for piece in pieces(page)]
    inside = [link.split("#")[0] for link in links if link and "://" not in link]
    assert [link for link in inside if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[2:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("program", code(REPOSITORY / "docs/python.md", "python"), ids=len)
def test_the_python_examples_run(program, project):
    debates.prepare(project)
    names = {"agent": Scripted(debates.answer)}
    exec(re.sub('"claude"|"codex"', "agent", program), names)
    results = [value for value in names.values() if hasattr(value, "exit_status")]
    assert results
    assert {names["rebut"].show(result.id).status for result in results} == {"complete"}
