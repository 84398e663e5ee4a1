"""Hearing at once that another process has written the log, where the system can tell."""

import os
from contextlib import suppress
from pathlib import Path

_IN_ATTRIB = 0x4


def announce(path: Path) -> None:
    """SQLite's own writes come before its commit can be seen, so a listener needs this later sign."""
    with suppress(OSError):
        os.utime(path)


def listen(path: Path) -> int | None:
    """A descriptor that is readable after each announcement. None without inotify, or past its limits."""
    import ctypes

    libc = ctypes.CDLL(None)
    if not hasattr(libc, "inotify_init1") or (handle := libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)) < 0:
        return None
    if libc.inotify_add_watch(handle, os.fsencode(path), _IN_ATTRIB) < 0:
        os.close(handle)
        return None
    return int(handle)
