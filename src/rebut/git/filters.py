"""Files whose working copy differs from what git stores. No filter program is ever run to find out how."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from rebut.errors import RebutError
from rebut.git import disk
from rebut.git.git import GitError, git, records
from rebut.git.index import read_index
from rebut.git.objects import Node
from rebut.git.repository import Repository

Conversion = Literal["crlf", "lfs"]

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


def conversions(repository: Repository, paths: Sequence[str]) -> dict[str, Conversion]:
    """The files that a checkout changes in a way that can be checked without a program."""
    always = repository.setting("core.autocrlf") == "true"
    found: dict[str, Conversion] = {}
    for path, (driver, eol, text) in attributes(repository.root, paths, "filter", "eol", "text").items():
        if driver == "lfs":
            found[path] = "lfs"
        elif text != "unset" and (eol == "crlf" or (always and eol != "lf")):
            found[path] = "crlf"
    return found


def is_checkout_of(committed: bytes, working: Iterable[bytes], conversion: Conversion) -> bool:
    if conversion == "crlf":
        return committed == b"".join(working).replace(b"\r\n", b"\n")
    checksum = hashlib.sha256()
    for piece in working:
        checksum.update(piece)
    return f"\noid sha256:{checksum.hexdigest()}\n".encode() in committed[:1024]


def overlooked(repository: Repository) -> set[str]:
    """People tell git to overlook a file in order to keep their own settings, or a password, in it."""
    paths = {row[2:] for row in records(git(repository.root, "ls-files", "-z", "-v")) if row[0] in "hSs"}
    # This setting marks every file so, and tells nothing.
    return set() if paths and repository.setting("core.ignoreStat") == "true" else paths


def unchanged_for_git(repository: Repository, committed: Mapping[str, Node]) -> list[str]:
    """The committed files that git takes for unchanged, although their bytes on disk may differ."""
    root = repository.root
    found = attributes(root, list(committed), "filter", "ident", "working-tree-encoding")
    rewritten = {path for path, values in found.items() if set(values) - {"unspecified", "unset", "lfs"}}
    kept_local = overlooked(repository)
    index = read_index(root) if rewritten or kept_local else {}
    return [
        path
        for path, entry in index.items()
        if entry.node == committed.get(path)
        if path in kept_local or (path in rewritten and entry.is_untouched(f"{root}/{path}"))
    ]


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
