"""Files whose working copy differs from what git stores. No filter program is ever run to find out how."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from rebut.errors import RebutError
from rebut.trees import disk
from rebut.trees.git import GitError, git, records
from rebut.trees.index import read_index

# In a filter's name or command.
_KEEPS_SECRETS = re.compile(
    r"crypt|cipher|secret|password|redact|sops|vault|openssl|strongbox|agenix|gpg|(?<![a-z])r?age(?![a-z])",
    re.IGNORECASE,
)
_SAMPLED_FILES = 5
_SHARED_CHARS = 8


def attributes(folder: Path, paths: Sequence[str], *names: str) -> dict[str, list[str]]:
    """For each path, the value of each attribute: `set`, `unset`, `unspecified` or its own."""
    listing = os.fsencode("".join(f"{path}\0" for path in paths))
    # Each answer is three records: path, attribute and value.
    values = records(git(folder, "check-attr", "-z", "--stdin", *names, stdin=listing))[2::3]
    return {path: values[at * len(names) : (at + 1) * len(names)] for at, path in enumerate(paths)}


def rewritten(root: Path, paths: Sequence[str]) -> list[str]:
    """Those of `paths` that git rewrites on checkout, apart from line ends and LFS."""
    found = attributes(root, paths, "filter", "ident", "working-tree-encoding")
    return [path for path, values in found.items() if set(values) - {"unspecified", "unset", "lfs"}]


def encrypted(root: Path) -> frozenset[str]:
    """The files that a filter keeps unreadable in the repository, and that are readable on disk."""
    try:
        settings = records(git(root, "config", "-z", "--get-regexp", r"^filter\..*\.(clean|process)$"))
        drivers = {row.partition("\n")[0].removeprefix("filter.").rpartition(".")[0]: row for row in settings}
        if not drivers.keys() - {"lfs"}:
            return frozenset()
        paths = [*read_index(root), *records(git(root, *disk.UNTRACKED))]
        by_driver: dict[str, list[str]] = {}
        for path, (driver,) in attributes(root, paths, "filter").items():
            by_driver.setdefault(driver, []).append(path)
    except RebutError:  # There is no filter, no repository, or no git.
        return frozenset()
    return frozenset(
        path
        for name, files in by_driver.items()
        if name in drivers and name != "lfs"
        if _KEEPS_SECRETS.search(drivers[name]) or _are_scrambled(root, files)
        for path in files
    )


def _are_scrambled(root: Path, paths: Iterable[str]) -> bool:
    """Whether nothing that git stores of these files can be found in their working copies."""
    read, compared = disk.reader(root), 0
    for path in paths:
        if disk.is_large(f"{root}/{path}") or not (working := read(path)) or not working[1].strip():
            continue
        try:
            stored = git(root, "cat-file", "blob", f":./{path}")
        except GitError:  # It is untracked.
            continue
        lines = set(stored.split(b"\n")) & set(working[1].split(b"\n"))
        if stored == working[1] or any(len(line.strip()) >= _SHARED_CHARS for line in lines):
            return False
        if (compared := compared + 1) == _SAMPLED_FILES:
            break
    return compared > 0
