"""Records on disk. They are rewritten from the log, and never at the cost of someone's edits."""

import json
from collections.abc import Mapping
from hashlib import sha256
from itertools import count
from pathlib import Path

from rebut.errors import RebutError
from rebut.files import STATE_FOLDER, write_atomically, writing


class Record:
    """A record's file or folder, with the digests of what rebut last wrote there.

    The caller holds the record's lock.
    """

    def __init__(self, root: Path, path: str) -> None:
        self._root = root
        self._ledger = root / STATE_FOLDER / "written" / f"{_digest(path.encode())}.json"

    def write(self, files: Mapping[str, str]) -> None:
        wanted = {path: _digest(text.encode(errors="replace")) for path, text in files.items()}
        found = {path: self._digest_of(path) for path in files}
        stale = [path for path in files if found[path] != wanted[path]]
        if not stale:
            return
        written = self._written()
        for path in stale:
            if found[path] and found[path] not in written.get(path, ()):
                self._keep_aside(path)
        # Both digests are entered first, so that a crash in between leaves nothing that looks edited.
        written |= {path: [wanted[path], *written.get(path, ())[:1]] for path in stale}
        write_atomically(self._ledger, json.dumps(written))
        for path in stale:
            write_atomically(self._place(path), files[path])

    def remove(self) -> None:
        """Delete the files that rebut wrote, and the folders that this empties."""
        for path in self._written():
            place = self._place(path)
            with writing(place):
                place.unlink(missing_ok=True)
                for folder in place.parents:
                    if folder == self._root or not folder.is_dir() or any(folder.iterdir()):
                        break
                    folder.rmdir()
        self._ledger.unlink(missing_ok=True)

    def _place(self, path: str) -> Path:
        place = self._root / path
        # A checkout can hold links, and rebut must not be led to write through one.
        if not Path(path).is_absolute() and not place.parent.resolve().is_relative_to(self._root):
            raise RebutError(f"{place.parent} leads outside the project. Remove the link, and try again.")
        return place

    def _written(self) -> dict[str, list[str]]:
        try:
            return dict(json.loads(self._ledger.read_bytes()))
        except (OSError, ValueError):
            return {}

    def _digest_of(self, path: str) -> str | None:
        place = self._place(path)
        with writing(place):
            return _digest(place.read_bytes()) if place.exists() else None

    def _keep_aside(self, path: str) -> None:
        place = self._place(path)
        names = (place.with_stem(f"{place.stem}.edited{f'-{n}' if n > 1 else ''}") for n in count(1))
        with writing(place):
            place.rename(next(name for name in names if not name.exists()))


def _digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:24]
