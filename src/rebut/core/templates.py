"""Prompts and records are templates.

`duel/rules.md` is `formats/duel/templates/rules.md`, and `mcp/turn.md` is `mcp/templates/turn.md`.
"""

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from rebut.core import quoting

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, /, **values: Any) -> str:
    return _environment().get_template(template).render(values).strip("\n")


def _source(name: str) -> str:
    folder, _, file = name.rpartition("/")
    format = files("rebut") / "formats" / folder
    package = format if folder and format.is_dir() else files("rebut") / (folder or "core")
    return (package / "templates" / file).read_text(encoding="utf-8")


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
