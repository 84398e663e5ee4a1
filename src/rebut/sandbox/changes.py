"""Applying to the project the changes that the generative seat made in a copy.

Nothing is deleted until all else is in place, so a failure never leaves a moved file in neither place.
"""

import os
import shutil
from collections.abc import Container, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from rebut.errors import RebutError
from rebut.git import disk
from rebut.git.secrets import hidden_in
from rebut.sandbox.checkout import Checkout
from rebut.sandbox.files import is_protected

_GENERATED = disk.CACHE_FOLDERS | disk.DEPENDENCY_FOLDERS


class Stamp(NamedTuple):
    """Enough about a file to tell later that it has changed, or has been moved."""

    identity: tuple[int, int]
    size: int
    changed_at: int


def stamp(copy: Checkout) -> dict[str, Stamp]:
    stamps = {}
    for path, entry in _files(copy.folder, "", {".git", *copy.live_folders}):
        facts = entry.stat(follow_symlinks=False)
        stamps[path] = Stamp((facts.st_ino, facts.st_mtime_ns), facts.st_size, facts.st_ctime_ns)
    return stamps


def apply(copy: Checkout, before: dict[str, Stamp], root: Path) -> None:
    after, is_hidden = stamp(copy), hidden_in(root)

    def may_change(path: str) -> bool:
        is_generated = path not in before and not _GENERATED.isdisjoint(path.split("/"))
        return not (is_generated or is_hidden(path) or is_protected(path))

    written = [path for path in after if after[path] != before.get(path)]
    # A file that was moved to a path that is not applied must not be deleted from its old one.
    moved_out_of_reach = {after[path].identity for path in written if not may_change(path)}
    written = sorted(filter(may_change, written))
    gone = {
        p
        for p in before.keys() - after.keys()
        if may_change(p) and before[p].identity not in moved_out_of_reach
    }
    for path in (*written, *gone):
        if path in before and _differs(root / path, before[path]):
            raise RebutError(f"{path} is no longer as the seat found it.")
    for path in written:
        if obstacle := next(_in_the_way(root, path, gone), None):
            raise RebutError(f"{obstacle} is in the way of {path}.")

    over_folders = [path for path in written if _is_folder(root / path)]
    read = disk.reader(copy.folder)
    for path in sorted(written, key=over_folders.__contains__):
        if found := read(path):
            if path in over_folders:
                shutil.rmtree(root / path)
            disk.put(root, path, *found)
    # A disk that ignores case may now have a renamed file under its old name too.
    disk.remove(root, [p for p in gone if _is_file(root / p) and not _differs(root / p, before[p])])


def _differs(live: Path, given: Stamp) -> bool:
    """Whether the user has edited a file meanwhile, or the seat was given a blank in its place."""
    if not _is_file(live):
        return False
    facts = live.lstat()
    return facts.st_size != given.size or facts.st_ctime_ns > given.changed_at


def _in_the_way(root: Path, path: str, gone: Container[str]) -> Iterator[str]:
    """Files that the seat did not delete, and that a file at `path` would destroy."""
    for parent in map(str, reversed(PurePosixPath(path).parents[:-1])):
        if _is_file(root / parent):
            yield from () if parent in gone else (parent,)
            return
    if _is_folder(root / path):
        inside = (other for other, _ in _files(root, f"{path}/", ()) if other not in gone)
        yield from (other for other in inside if disk.CACHE_FOLDERS.isdisjoint(other.split("/")))


def _files(root: Path, folder: str, skipped: Container[str]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    for entry in list(os.scandir(root / folder)):
        if (path := folder + entry.name) in skipped:
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _files(root, f"{path}/", skipped)
        else:
            yield path, entry


def _is_folder(place: Path) -> bool:
    """A real one, reached through no link."""
    return place.is_dir() and os.path.realpath(place) == str(place)


def _is_file(place: Path) -> bool:
    """A link counts as a file."""
    return place.is_symlink() or place.is_file()
