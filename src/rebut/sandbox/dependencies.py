"""The files that say which packages a project needs, and whether the installed ones may lag behind them."""

import json
import re
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rebut.config import RunSettings
from rebut.errors import some_of
from rebut.git import disk
from rebut.git.frozen import Trees
from rebut.sandbox import python

_PYTHON = (
    r"pyproject\.toml|setup\.(py|cfg)|(uv|poetry|pdm|Pipfile)\.lock|Pipfile|pylock.*\.toml"
    r"|[^/]*(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]+\.(txt|in)"
)
_NODE = r"package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-(lock|workspace)\.yaml|yarn\.lock|bun\.lockb?"
_VENDORED = r"composer\.(json|lock)|Gemfile(\.lock)?"
# These keep every version apart, so what is installed is never of the wrong one.
_VERSIONED = (
    r"go\.(mod|sum|work|work\.sum)|Cargo\.(toml|lock)|pom\.xml|[^/]+\.(gradle(\.kts)?|versions\.toml)"
)
_TOOL_SETTINGS = r"\.python-version|uv\.toml|\.yarnrc(\.yml)?|\.pnpmfile\.cjs|patches/[^/]+|[^/]+\.gemspec"

_NODE_RECORDS = (".package-lock.json", ".modules.yaml", ".yarn-state.yml", ".yarn-integrity")


def is_dependency_file(path: str) -> bool:
    return _is(path, _PYTHON, _NODE, _VENDORED, _VERSIONED, _TOOL_SETTINGS)


def stale(trees: Trees, tree: str, base: str | None, installed: Sequence[Path]) -> tuple[str, ...]:
    """The tree's dependency files that may not match the `installed` folders of the live project.

    One does not if it differs from the live file, or if it changed since the base and after the last install.
    """
    pattern = re.compile(f"(^|/)({_PYTHON}|{_NODE}|{_VENDORED})$")
    paths = [path for path in trees.nodes(tree) if pattern.search(path)]
    own, read_live = trees.read_many(tree, paths), disk.reader(trees.root)
    before = trees.read_many(base, paths) if base else {}

    def is_stale(path: str) -> bool:
        live = read_live(path)
        if live is None or _needs(path, live[1]) != _needs(path, own[path]):
            return True
        if base and _needs(path, before.get(path, b"")) == _needs(path, own[path]):
            return False
        installed_at = _installed_at(path, installed)
        is_later = (trees.root / path).lstat().st_mtime > installed_at
        # With no base, only a date tells of a change, and a manifest is edited for many other reasons.
        return is_later if base else is_later and installed_at > 0 and "lock" in Path(path).name

    return tuple(filter(is_stale, own))


def advice(stale_files: Sequence[str], settings: RunSettings) -> str:
    if not stale_files:
        return ""
    names = some_of(stale_files, 5)
    step = "pass `--allow install`" if settings.install else "set `install` in [run] of rebut.toml"
    return (
        f"The installed packages may not match {names}. Install the project's dependencies again, or {step} "
        "so that each tree gets its own."
    )


def _is(path: str, *kinds: str) -> bool:
    return bool(re.search(f"(^|/)({'|'.join(kinds)})$", path))


def _needs(path: str, data: bytes) -> object:
    """The part of a dependency file that is about dependencies."""
    try:
        if path.endswith(("package.json", "composer.json")):
            return _sections(json.loads(data or "{}"))
        if path.endswith("pyproject.toml"):
            return _sections(tomllib.loads(data.decode()))
    except (ValueError, RecursionError):
        pass
    return data.split()


def _sections(table: Any) -> dict[str, Any]:
    found = {}
    for key, value in table.items() if isinstance(table, dict) else ():
        if re.search("dependenc|^require|^overrides|^resolutions|^sources", key, re.IGNORECASE):
            found[key] = value
        elif inner := _sections(value):
            found[key] = inner
    return found


def _installed_at(path: str, installed: Iterable[Path]) -> float:
    if _is(path, _PYTHON):
        return max(map(python.installed_at, installed), default=0)
    name = "node_modules" if _is(path, _NODE) else "vendor"
    folders = [folder for folder in installed if folder.name == name and folder.exists()]
    # A test runner's cache dates the folder too, so the package manager's own record comes first.
    records = [
        folder / record for folder in folders for record in _NODE_RECORDS if (folder / record).exists()
    ]
    return max((place.stat().st_mtime for place in records or folders), default=0)
