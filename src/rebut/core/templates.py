"""Prompts and records are templates.

`duel/rules.md` is `formats/duel/templates/rules.md`, and `mcp/brief.md` is `ui/mcp/templates/brief.md`.
"""

import posixpath
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rebut.core import quoting

if TYPE_CHECKING:
    from jinja2 import Environment


_PACKAGES = ("rebut", "rebut.formats", "rebut.compat", "rebut.ui")


def render(template: str, /, **values: Any) -> str:
    return _environment().get_template(template).render(values).strip("\n")


def precompile(folder: str) -> None:
    place = _place(folder)
    for file in place.iterdir() if place else ():
        if not file.name.endswith(".html"):
            _environment().get_template(posixpath.join(folder, file.name))


def source(name: str) -> str | None:
    folder, file = posixpath.split(name)
    place = _place(folder)
    return (place / file).read_text(encoding="utf-8") if place and (place / file).is_file() else None


@cache
def _place(folder: str) -> Path | None:
    roots = (Path(root) for package in _PACKAGES for root in import_module(package).__path__)
    homes = (root / (folder or "core") / "templates" for root in roots)
    return next((home for home in homes if home.is_dir()), None)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    from rebut.core.template_cache import TemplateCache

    environment = Environment(
        loader=FunctionLoader(source),
        bytecode_cache=TemplateCache(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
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
