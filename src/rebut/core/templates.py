"""Prompts and records are templates.

`duel/rules.md` is `formats/duel/templates/rules.md`, and `mcp/turn.md` is `mcp/templates/turn.md`.
"""

import posixpath
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import TYPE_CHECKING, Any

from rebut.core import quoting

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, /, **values: Any) -> str:
    return _environment().get_template(template).render(values).strip("\n")


def precompile(folder: str) -> None:
    for file in _place(folder).iterdir():
        _environment().get_template(posixpath.join(folder, file.name))


def _source(name: str) -> str:
    folder, file = posixpath.split(name)
    return (_place(folder) / file).read_text(encoding="utf-8")


def _place(folder: str) -> Traversable:
    format = files("rebut") / "formats" / folder
    return (format if folder and format.is_dir() else files("rebut") / (folder or "core")) / "templates"


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    environment = Environment(
        loader=FunctionLoader(_source), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        fenced=quoting.fenced,
        numbered=quoting.numbered,
        line=quoting.one_line,
        md=quoting.markdown,
        cell=quoting.table_cell,
        block=quoting.block,
    )
    return environment
