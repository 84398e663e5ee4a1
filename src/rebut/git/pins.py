"""How pruning learns of trees that a process has saved and no event names yet."""

import fcntl
import os
import tempfile
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rebut.errors import RebutError
from rebut.files import writing

_FORGOTTEN_SECONDS = 600.0
_PATIENCE_SECONDS = 20.0


class Lock:
    """A lock on an open file or folder, until `release` is called or this object is gone."""

    def __init__(self, handle: int, kind: int) -> None:
        self.handle = handle
        self.release = weakref.finalize(self, os.close, handle)
        with suppress(OSError):  # Some network file systems cannot lock.
            fcntl.flock(handle, kind)


class Pins:
    """One file of tree ids for each writer, which keeps it locked for as long as it lives."""

    def __init__(self, store: Path) -> None:
        self._store, self._folder = store, store / "pins"
        self._own: Lock | None = None

    def writing(self) -> Lock:
        """Keeps pruning out while a writer relies on what the store holds."""
        return Lock(os.open(self._store, os.O_RDONLY), fcntl.LOCK_SH)

    def add(self, tree: str) -> None:
        """Call it while `writing`."""
        with writing(self._folder):
            if not self._own:
                self._folder.mkdir(exist_ok=True)
                self.pinned(_FORGOTTEN_SECONDS)
                self._own = Lock(tempfile.mkstemp(dir=self._folder)[0], fcntl.LOCK_EX)
            os.write(self._own.handle, f"{tree}\n".encode())

    @contextmanager
    def pruning(self) -> Iterator[None]:
        """Waits for those who are writing, and keeps others out."""
        handle = os.open(self._store, os.O_RDONLY)
        try:
            end = time.monotonic() + _PATIENCE_SECONDS
            while not _takes(handle, fcntl.LOCK_EX):
                if time.monotonic() > end:
                    raise RebutError("Frozen code is in use, so none was freed. Run `rebut prune` later.")
                time.sleep(0.02)
            yield
        finally:
            os.close(handle)

    def pinned(self, grace: float) -> set[str]:
        """The trees of writers that live, or wrote in the last `grace` seconds. Others are forgotten."""
        trees: set[str] = set()
        for path in self._folder.glob("*"):
            with suppress(FileNotFoundError), path.open() as file:
                if time.time() - path.stat().st_mtime < grace or not _takes(file.fileno(), fcntl.LOCK_SH):
                    trees.update(file.read().split())
                else:
                    path.unlink()
        return trees


def _takes(handle: int, kind: int) -> bool:
    try:
        fcntl.flock(handle, kind | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
