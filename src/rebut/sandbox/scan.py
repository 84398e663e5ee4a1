"""A walk over the live project, for the things that git does not list."""

import os
from collections import deque
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rebut.files import STATE_FOLDER
from rebut.git.disk import CACHE_FOLDERS, DEPENDENCY_FOLDERS, VENV_MARK
from rebut.git.secrets import holds_credentials, is_secret


@dataclass
class Scan:
    """Project-relative paths."""

    files: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    """Secret files, credential folders and logs."""
    dependencies: list[str] = field(default_factory=list)
    git_dirs: list[str] = field(default_factory=list)


def scan(root: Path, limit: int, decrypted: Container[str] = ()) -> Scan:
    """Shallow folders first, stopping after `limit` entries: a duel's root may be the home folder."""
    found, folders = Scan(), deque([""])
    while folders and limit > 0:
        folder = folders.popleft()
        try:
            entries = list(os.scandir(root / folder))
        except OSError:
            continue
        if folder and any(entry.name in (VENV_MARK, "conda-meta") for entry in entries):
            found.dependencies.append(folder.removesuffix("/"))
            continue
        limit -= len(entries)
        for entry in entries:
            path = folder + entry.name
            if entry.name == ".git":
                found.git_dirs.append(path)
            elif _is_dependency(entry):
                found.dependencies.append(path)
            elif not entry.is_dir(follow_symlinks=False):
                is_hidden = entry.name == STATE_FOLDER or is_secret(path) or path in decrypted
                (found.hidden if is_hidden else found.files).append(path)
            elif entry.name == STATE_FOLDER or holds_credentials(path):
                found.hidden.append(path)
            elif entry.name not in CACHE_FOLDERS:
                folders.append(f"{path}/")
    found.hidden += [path for folder in found.dependencies for path in _secrets_in(root, folder, depth=2)]
    return found


def _secrets_in(root: Path, folder: str, depth: int) -> Iterator[str]:
    """Secrets where a person might leave them in a dependency folder. A whole one takes too long to walk."""
    with suppress(OSError):
        for entry in list(os.scandir(root / folder)):
            path = f"{folder}/{entry.name}"
            if not entry.is_dir(follow_symlinks=False):
                # Packages need their bundles of certificates.
                if is_secret(entry.name) and not entry.name.endswith(".pem") and not entry.is_symlink():
                    yield path
            elif holds_credentials(entry.name):
                yield path
            elif depth > 1:
                yield from _secrets_in(root, path, depth if entry.name.startswith("@") else depth - 1)


def _is_dependency(entry: os.DirEntry[str]) -> bool:
    if not entry.is_symlink():
        return entry.name in DEPENDENCY_FOLDERS
    if entry.name not in (*DEPENDENCY_FOLDERS, "venv"):
        return False
    # A view shows where such a link leads, and the change under review could aim one at anything.
    target = Path(os.path.realpath(entry))
    return target.name in DEPENDENCY_FOLDERS or os.access(target / VENV_MARK, os.F_OK)
