"""Python environments: finding a project's, and making its editable install import a view's code."""

import os
import re
from base64 import urlsafe_b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from platformdirs import user_cache_path, user_data_path

from rebut.git.credentials import home
from rebut.git.disk import VENV_MARK

_NAMED_PROGRAM = re.compile(r"""(?:~|\$HOME|\$\{HOME\})?/[^\s'":;=]+?(?=/bin\b)""")


def outside_environment(root: Path) -> Path | None:
    """The environment that Poetry, Pipenv, Hatch, virtualenvwrapper or uv keeps for a project elsewhere."""
    if Path(chosen := os.environ.get("UV_PROJECT_ENVIRONMENT", "")).is_absolute():
        return Path(chosen)
    poetry_id = urlsafe_b64encode(sha256(os.fsencode(root)).digest()).decode()[:8]
    found = [
        prefix
        for prefix in _managed_environments()
        if f"-{poetry_id}-py" in prefix.name
        or any(path.is_relative_to(root) for path in _projects_of(prefix))
    ]
    return max(found, key=installed_at, default=None)


def named_in(texts: Iterable[str]) -> list[Path]:
    """The environments whose programs these command lines name by an absolute path."""
    names = (name for text in texts for name in _NAMED_PROGRAM.findall(text))
    prefixes = dict.fromkeys(Path(os.path.normpath(re.sub("^[^/]+", str(home()), name))) for name in names)
    return [prefix for prefix in prefixes if is_environment(prefix)]


def is_environment(prefix: Path) -> bool:
    return any(os.access(prefix / mark, os.F_OK) for mark in (VENV_MARK, "conda-meta"))


def installed_at(prefix: Path) -> float:
    """When a package was last added to an environment, or removed from it."""
    return max((packages.stat().st_mtime for packages in _site_packages(prefix)), default=0)


def editable_sources(prefix: Path) -> Iterator[Path]:
    """The folders that an environment imports from elsewhere."""
    for packages in _site_packages(prefix):
        with suppress(OSError):
            for file in packages.glob("*.pth"):
                lines = os.fsdecode(file.read_bytes()).splitlines()
                yield from ((packages / line).resolve() for line in lines if line.startswith(("/", ".")))
            # These import hooks map each package to its own folder, or its own file.
            for file in (*packages.glob("__editable__*.py"), *packages.glob("_editable_impl_*.py")):
                text = os.fsdecode(file.read_bytes())
                for match in re.finditer(r"""['"]\w+['"][:,] ['"](/[^'"]+)""", text):
                    yield Path(match[1].removesuffix("/__init__.py")).parent.resolve()


def _site_packages(prefix: Path) -> list[Path]:
    try:
        return list(prefix.glob("lib/*/site-packages"))
    except OSError:
        return []


def _managed_environments() -> Iterator[Path]:
    places = (
        (user_cache_path("pypoetry"), "virtualenvs/*"),
        (home() / ".local" / "share", "virtualenvs/*"),
        (Path(os.environ.get("WORKON_HOME") or home() / ".virtualenvs"), "*"),
        (user_data_path("hatch"), "env/virtual/*/*/*"),
    )
    for folder, pattern in places:
        with suppress(OSError):
            yield from filter(is_environment, folder.glob(pattern))


def _projects_of(prefix: Path) -> Iterator[Path]:
    with suppress(OSError):
        yield Path(os.fsdecode((prefix / ".project").read_bytes()).strip())
    yield from editable_sources(prefix)
