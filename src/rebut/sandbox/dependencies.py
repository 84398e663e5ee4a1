"""Whether the packages that the user has installed are those that a tree asks for."""

import ast
import configparser
import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from rebut.git import disk
from rebut.git.frozen import Trees
from rebut.sandbox import tools

PYTHON = (
    r"pyproject\.toml|setup\.(py|cfg)|(uv|poetry|pdm|Pipfile)\.lock|Pipfile|pylock.*\.toml"
    r"|[^/]*(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]+\.(txt|in)"
)
NODE = r"package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-(lock|workspace)\.yaml|yarn\.lock|bun\.lockb?"
VENDORED = r"composer\.(json|lock)|Gemfile(\.lock)?"

_NODE_RECORDS = (".package-lock.json", ".modules.yaml", ".yarn-state.yml", ".yarn-integrity")
_SECTION = re.compile(
    "dependenc|^require(-dev)?$|_requires?$|^overrides|^resolutions|^sources", re.IGNORECASE
)


class _Need(NamedTuple):
    name: str
    """Empty where only the text is known."""
    versions: str
    is_locked: bool = False
    """A lock file also lists the packages of other platforms and groups."""


def matches(path: str, *kinds: str) -> bool:
    return bool(re.search(f"(^|/)({'|'.join(kinds)})$", path))


def stale_files(trees: Trees, tree: str, base: str | None, folders: Sequence[Path]) -> list[str]:
    """The tree's dependency files that ask for more than the base's or the live ones, and do not get it.

    Where the installed `folders` cannot tell, the file must be the live one, and older than the last install.
    """
    paths = [path for path in trees.nodes(tree) if matches(path, PYTHON, NODE, VENDORED)]
    own, before = trees.read_many(tree, paths), trees.read_many(base or tree, paths)
    read_live = disk.reader(trees.root)

    def is_stale(path: str) -> bool:
        live = read_live(path)
        others = [before.get(path, b""), *([live[1]] if live else ())]
        if all(other == own[path] for other in others):
            return False
        file, needs, known = trees.root / path, _needs(path, own[path]), [_needs(path, o) for o in others]
        old = set.intersection(*known)
        held = {_is_held(need, file, folders, {need.name for need in known[0]}) for need in needs - old}
        if None in held and False not in held and live and needs <= known[1]:
            return file.lstat().st_mtime > _installed_at(path, folders)
        return not all(held)

    return list(filter(is_stale, own))


def _is_held(need: _Need, file: Path, folders: Sequence[Path], old_names: set[str]) -> bool | None:
    """None where that cannot be known."""
    if not need.name:
        return None
    with suppress(OSError, ValueError, LookupError, TypeError):
        if matches(file.as_posix(), PYTHON):
            found = [version for folder in folders for version in _python_versions(folder, need.name)]
        else:
            places = (up / "node_modules" / need.name / "package.json" for up in file.parents)
            found = [json.loads(place.read_bytes())["version"] for place in places if place.exists()][:1]
        if not found:
            return (bool(folders) and need.name in old_names) or None if need.is_locked else False
        return all(SpecifierSet(need.versions).contains(version, prereleases=True) for version in found)
    return None


def _python_versions(prefix: Path, name: str) -> Iterator[str]:
    for record in prefix.glob("lib/*/*-packages/*.dist-info"):
        package, _, version = record.stem.rpartition("-")
        if canonicalize_name(package) == name:
            yield version


def _installed_at(path: str, folders: Sequence[Path]) -> float:
    if matches(path, PYTHON):
        return max(map(tools.installed_at, folders), default=0)
    name = "node_modules" if matches(path, NODE) else "vendor"
    folders = [folder for folder in folders if folder.name == name and folder.exists()]
    # A test runner's cache dates the folder too, so the package manager's own record comes first.
    records = [
        folder / record for folder in folders for record in _NODE_RECORDS if (folder / record).exists()
    ]
    return max((place.stat().st_mtime for place in records or folders), default=0)


def _needs(path: str, data: bytes) -> set[_Need]:
    """What a dependency file says about dependencies, and nothing else."""
    text = data.decode(errors="replace")
    try:
        return set(_parsed(Path(path).name, text)) if text.strip() else set()
    except (
        ValueError,
        SyntaxError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        configparser.Error,
    ):
        return {_Need("", text)}


def _parsed(name: str, text: str) -> Iterator[_Need]:
    if name.endswith((".txt", ".in")):
        yield from _requirements(re.sub(r"\\\n|--hash=\S+", " ", text))
    elif name == "pyproject.toml":
        table = tomllib.loads(text)
        tool = {key: table.get("tool", {}).pop(key, {}) for key in ("poetry", "uv", "pdm", "hatch")}
        for key, value in _entries(table | {"tool": tool}):
            yield from [_Need("", f"{key} {value}")] if key else _requirements(str(value))
    elif name == "setup.cfg":
        (parser := configparser.RawConfigParser()).read_string(text)
        for _, value in _entries({section: dict(parser[section]) for section in parser}):
            yield from _requirements(value)
    elif name == "setup.py":
        yield from _requirements("\n".join(_setup_strings(ast.parse(text))))
    elif name in ("uv.lock", "poetry.lock", "pdm.lock"):
        for package in tomllib.loads(text)["package"]:
            if not {"editable", "virtual"} & (source := package.get("source", {})).keys():
                is_release = "git" not in source and source.get("type") != "git"
                need = _Need(canonicalize_name(package["name"]), f"=={package['version']}", is_locked=True)
                yield need if is_release else _Need("", str(source))
    elif name in ("package-lock.json", "npm-shrinkwrap.json"):
        for place, package in json.loads(text)["packages"].items():
            if "node_modules/" in place and not package.get("link"):
                need = _Need(place.removeprefix("node_modules/"), f"=={package['version']}", is_locked=True)
                is_release = package.get("resolved", "http").startswith("http")
                yield need if is_release else _Need("", package["resolved"])
    elif name in ("package.json", "composer.json"):
        for key, value in _entries(json.loads(text)):
            versions = _npm_range(str(value)) if name == "package.json" else None
            yield _Need(key, versions) if versions else _Need("", f"{key} {value}")
    else:
        yield _Need("", " ".join(text.split()))


def _entries(value: Any, key: str = "", *, is_inside: bool = False) -> Iterator[tuple[str, Any]]:
    """The leaves of the sections about dependencies, each with its key; one in a list has none."""
    if isinstance(value, dict):
        for name, inner in value.items():
            # A script may have any name.
            if is_inside or name != "scripts":
                is_section = bool(_SECTION.search(name))
                yield from _entries(
                    inner, f"{key} {name}".strip() * is_inside, is_inside=is_inside or is_section
                )
    elif is_inside:
        yield from (("", each) for each in value) if isinstance(value, list) else [(key, value)]


def _requirements(text: str) -> Iterator[_Need]:
    for line in filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines())):
        try:
            wanted = Requirement(line)
        except InvalidRequirement:
            yield _Need("", line)
            continue
        if wanted.url or wanted.extras:
            yield _Need("", f"{wanted.name} {wanted.url} {sorted(wanted.extras)}")
        # A marker may leave it out here, as a lock file may.
        yield _Need(canonicalize_name(wanted.name), str(wanted.specifier), is_locked=bool(wanted.marker))


def _setup_strings(module: ast.Module) -> Iterator[str]:
    """The strings in `install_requires` and its like, and in the variables that those name."""
    nodes = list(ast.walk(module))
    values: list[ast.AST] = [
        n.value for n in nodes if isinstance(n, ast.keyword) and _SECTION.search(n.arg or "")
    ]
    # Arguments that are passed as `**options` may hold them too.
    values += [n.value for n in nodes if isinstance(n, ast.keyword) and not n.arg]
    statements = [n for n in nodes if isinstance(n, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr)]
    for value in values:
        for node in ast.walk(value):
            if isinstance(node, ast.List | ast.Tuple | ast.Set):
                yield from (str(each.value) for each in node.elts if isinstance(each, ast.Constant))
            elif isinstance(node, ast.Name):
                setting = [n for n in statements if re.match(rf"{node.id}\b", ast.unparse(n))]
                values += [n for n in setting if n not in values]


def _npm_range(text: str) -> str | None:
    """The plainest of npm's ranges, in Python's notation."""
    if not (found := re.fullmatch(r"([~^]?)((\d+)\.(\d+)\.\d+)", text)):
        return None
    sign, version, major, minor = found.groups()
    series = f"{major}.*" if sign == "^" and major != "0" else f"{major}.{minor}.*"
    return f">={version},=={series}" if sign and series != "0.0.*" else f"=={version}"
