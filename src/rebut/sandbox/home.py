"""The files that an agent keeps right in the user's home folder."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rebut.sandbox.policy import Policy


def private_home_folder(policy: Policy) -> Path:
    return policy.temp.with_name("home")


@contextmanager
def private_home(policy: Policy) -> Iterator[None]:
    """Put `home_files` in a folder where a program may replace them, and copy back those that it did."""
    folder = private_home_folder(policy)
    folder.mkdir()
    for file in policy.home_files:
        try:
            (folder / file.name).hardlink_to(file)
        except OSError:
            with suppress(FileNotFoundError):
                shutil.copy2(file, folder / file.name)
    before = {file: _content(file) for file in policy.home_files}
    try:
        yield
    finally:
        for file, old in before.items():
            new = _content(folder / file.name)
            # If the real file has changed as well, the user's own session did it, and that wins.
            if new is not None and new != old and _content(file) == old:
                draft = file.with_name(f"{file.name}.{os.urandom(6).hex()}")
                draft.touch(0o600)
                draft.write_bytes(new)
                draft.replace(file)


def _content(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() and not file.is_symlink() else None
