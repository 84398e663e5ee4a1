"""What is about to happen to one of the user's files."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rebut.errors import RebutError
from rebut.files import write_atomically, writing

PRIVATE = 0o600


@dataclass(frozen=True)
class Change:
    path: Path
    text: str | None
    """All that the file will hold; None deletes it."""
    what: str
    """In words. Never the user's own settings, which can hold keys."""
    mode: int = PRIVATE
    """For a file that is new."""

    def check(self) -> None:
        real = self._real
        folder = next(parent for parent in real.parents if os.path.lexists(parent))
        if not (folder.is_dir() and os.access(folder, os.W_OK)) or (
            real.exists() and not os.access(real, os.W_OK)
        ):
            raise RebutError(
                f"{self.path} cannot be written, so nothing was changed. Check its permissions and those of "
                f"{folder}, or make the changes that --dry-run shows by hand."
            )

    def apply(self) -> None:
        real = self._real
        if self.text is not None:
            mode = stat.S_IMODE(real.stat().st_mode) if real.exists() else self.mode
            write_atomically(real, self.text, mode=mode)
            return
        with writing(self.path):
            self.path.unlink()
        with suppress(OSError):  # Only an empty folder goes.
            if self.path.parent != Path.home():
                self.path.parent.rmdir()

    @property
    def _real(self) -> Path:
        """A config is often a link into a repository of dotfiles, and must stay one."""
        return Path(os.path.realpath(self.path))
