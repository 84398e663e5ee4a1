"""Views at another path than the one for which the dependencies were installed.

There, an editable install or a linked package still names the original, so a run on the base would test
the change. Links are therefore aimed at the view, and its sources put first for Python.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from rebut.sandbox.python import editable_sources

# Left for test runners to make anew, since they write there.
_RUNNERS_CACHES = (".cache", ".vite", ".vite-temp")


def link_live_folders(live_folders: Mapping[str, Path], view: Path) -> None:
    for path, source in live_folders.items():
        (view / path).parent.mkdir(parents=True, exist_ok=True)
        if source.name == "node_modules":
            _mirror(source, view / path, view, origin=source.parents[path.count("/")])
        else:
            (view / path).symlink_to(source)


def sources_of(prefixes: Iterable[Path], origins: Iterable[Path], live_folders: Iterable[str]) -> list[Path]:
    """The folders of the project that editable installs name, relative to whichever origin holds them."""
    sources = [source for prefix in dict.fromkeys(prefixes) for source in editable_sources(prefix)]
    inside = [s.relative_to(origin) for origin in origins for s in sources if s.is_relative_to(origin)]
    return [path for path in dict.fromkeys(inside) if not any(map(path.is_relative_to, live_folders))]


def _mirror(source: Path, target: Path, view: Path, origin: Path) -> None:
    target.mkdir()
    for entry in source.iterdir():
        real = Path(os.path.realpath(entry))
        if (entry.name.startswith("@") or entry.name == ".bin") and entry.is_dir():
            _mirror(entry, target / entry.name, view, origin)
        elif real.is_relative_to(origin) and "node_modules" not in real.relative_to(origin).parts:
            # Relative, so that it holds in a copy of this view too.
            (target / entry.name).symlink_to(os.path.relpath(view / real.relative_to(origin), target))
        elif entry.name not in _RUNNERS_CACHES:
            (target / entry.name).symlink_to(entry)
