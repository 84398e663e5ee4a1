"""Reusing a copy: after a command, only what the command changed is put back.

A change is told by a file's inode and change time, which no process can set.
"""

import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rebut.sandbox.scratch import erase

Stamp = tuple[int, int]
Reader = Callable[[list[str]], Iterator[tuple[str, bytes]]]


@dataclass
class _Folder:
    facts: os.stat_result
    files: dict[str, os.stat_result] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)


class Snapshot:
    """All that a folder holds. Paths are relative to it and begin with a slash; its own is empty."""

    def __init__(self, top: Path, saved: Path, sources: Mapping[str, Stamp], read: Reader) -> None:
        """`read` gives the content of `sources` that still bear their stamps. The rest is kept in `saved`."""
        self.top = top
        self.folders = dict(_walk(str(top), ""))
        self.sources: set[str] = set()
        self._saved: dict[str, Path] = {}
        self._read = read
        for path, facts in self.files():
            if sources.get(path) == _stamp(facts):
                self.sources.add(path)
            else:
                self._saved[path] = shutil.copyfile(f"{top}{path}", saved / str(len(self._saved)))

    def files(self) -> Iterator[tuple[str, os.stat_result]]:
        return (item for folder in self.folders.values() for item in folder.files.items())

    def write(self, paths: list[str], top: Path) -> None:
        for path in paths:
            if path in self._saved:
                shutil.copyfile(self._saved[path], f"{top}{path}")
        for path, data in self._read([path for path in paths if path in self.sources]):
            Path(f"{top}{path}").write_bytes(data)


class Copy:
    """A folder that can be made equal to a snapshot, again and again."""

    def __init__(self, snapshot: Snapshot, top: Path) -> None:
        self.top = top
        self._snapshot = snapshot
        self._is_original = top == snapshot.top
        self._stamps: dict[str, Stamp] = {}
        if self._is_original:
            self._stamps = {path: _stamp(facts) for path, facts in snapshot.files()}
            self._stamps |= {path: _stamp(folder.facts) for path, folder in snapshot.folders.items()}

    def restore(self) -> None:
        top, folders = str(self.top), self._snapshot.folders
        files: dict[str, os.stat_result] = {}
        touched = []
        # Parents come first, so each folder is known to be a real one before it is looked into.
        for path, folder in folders.items():
            if relisted := stamp(top + path) != self._stamps[path] if path in self._stamps else True:
                _restore_listing(top, path, folder)
            changed = {
                file: facts
                for file, facts in folder.files.items()
                if stamp(top + file) != self._stamps.get(file, ())
            }
            if relisted or changed:
                touched.append(path)
                _open_up(top + path)
            for file in changed:
                Path(top + file).unlink(missing_ok=True)
            files |= changed
        self._snapshot.write(list(files), self.top)
        for path, facts in (*files.items(), *((path, folders[path].facts) for path in reversed(touched))):
            # Build output can name its folder, so elsewhere the sources are left newer, to be built again.
            if self._is_original or path not in self._snapshot.sources:
                os.utime(top + path, ns=(facts.st_atime_ns, facts.st_mtime_ns))
            Path(top + path).chmod(stat.S_IMODE(facts.st_mode))
            self._stamps[path] = _stamp(os.lstat(top + path))
        wait_for_later_stamps(self.top)


def stamp(path: str) -> Stamp | None:
    try:
        return _stamp(os.lstat(path))
    except OSError:
        return None


def wait_for_later_stamps(folder: Path) -> None:
    """A disk's clock moves in ticks. A change within the tick of a stamp would go unnoticed."""
    marker = folder.with_name(f"{folder.name}.clock")
    marker.touch()
    before = marker.stat().st_ctime_ns
    while marker.stat().st_ctime_ns == before:
        time.sleep(0.001)
        marker.touch()


def _stamp(facts: os.stat_result) -> Stamp:
    return facts.st_ino, facts.st_ctime_ns


def _walk(top: str, path: str) -> Iterator[tuple[str, _Folder]]:
    folder = _Folder(os.lstat(top + path))
    for entry in list(os.scandir(top + path)):
        child = f"{path}/{entry.name}"
        if entry.is_symlink():
            folder.links[child] = os.readlink(entry)  # noqa: PTH115
        elif entry.is_dir():
            folder.folders.add(child)
        elif entry.is_file():
            folder.files[child] = entry.stat()
    yield path, folder
    for child in folder.folders:
        yield from _walk(top, child)


def _restore_listing(top: str, path: str, folder: _Folder) -> None:
    """Remove what does not belong in a folder, and make the folders and links that it lacks."""
    _open_up(top + path)
    present = set()
    for entry in list(os.scandir(top + path)):
        child = f"{path}/{entry.name}"
        if entry.is_symlink():
            belongs = folder.links.get(child) == os.readlink(entry)  # noqa: PTH115
        else:
            belongs = child in (folder.folders if entry.is_dir() else folder.files)
        if belongs:
            present.add(child)
        elif entry.is_dir(follow_symlinks=False):
            erase(Path(entry))
        else:
            Path(entry).unlink()
    for child in folder.folders - present:
        Path(top + child).mkdir()
    for child in folder.links.keys() - present:
        os.symlink(folder.links[child], top + child)  # noqa: PTH211


def _open_up(folder: str) -> None:
    Path(folder).chmod(0o700)
