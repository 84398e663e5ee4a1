"""The folder for views and temporary files. A lock marks it as in use, so leftovers can be told apart."""

import os
import shutil
import stat
import tempfile
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from rebut.errors import RebutError
from rebut.files import lock

_LOCKED = "locked"


class Scratch:
    @cached_property
    def shared(self) -> Path:
        """The folder that holds the scratch of all of this user's debates."""
        folder = Path(tempfile.gettempdir()).resolve() / f"rebut-{os.getuid()}"
        folder.mkdir(mode=0o700, exist_ok=True)
        facts = folder.lstat()
        if facts.st_uid != os.getuid() or not stat.S_ISDIR(facts.st_mode):
            raise RebutError(f"{folder} is not a folder of yours. Remove it, or set TMPDIR to another place.")
        # In case TMPDIR is inside a project.
        (folder / ".gitignore").write_text("*\n")
        return folder

    @cached_property
    def folder(self) -> Path:
        _erase_abandoned(self.shared)
        folder = Path(tempfile.mkdtemp(prefix="", dir=self.shared))
        handle = os.open(folder, os.O_RDONLY)
        lock(handle)
        (folder / _LOCKED).touch()
        self._release = weakref.finalize(self, _release, folder, handle)
        return folder

    def new(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="", dir=self.folder))

    def keep(self, folder: Path) -> Path:
        """Move a folder to where no run removes it. A rename needs no free space."""
        return folder.rename(Path(tempfile.mkdtemp(prefix="kept-", dir=self.shared), "copy"))

    def close(self) -> None:
        if self.__dict__.pop("folder", None):
            self._release()


def erase(folder: Path) -> None:
    """Remove a folder, even if a command made parts of it read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir() and not folder.is_symlink():
        with suppress(OSError):
            folder.chmod(0o700)
            for child in folder.iterdir():
                erase(child)
        shutil.rmtree(folder, ignore_errors=True)


def _release(folder: Path, handle: int) -> None:
    erase(folder)
    os.close(handle)


def _erase_abandoned(shared: Path) -> None:
    for folder in shared.iterdir():
        with suppress(OSError):
            if (folder / _LOCKED).exists():
                handle = os.open(folder, os.O_RDONLY)
                try:
                    if lock(handle, wait=False):
                        erase(folder)
                finally:
                    os.close(handle)
