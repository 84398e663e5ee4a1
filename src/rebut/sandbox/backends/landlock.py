"""Linux with nothing installed. Landlock can only grant, so a path is denied by granting all around it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rebut.sandbox.backends.plain import kept
from rebut.sandbox.fence import Backend, Fence
from rebut.sandbox.home import stand_in_folder
from rebut.trees.credentials import home

_DEVICES = [Path("/dev", name) for name in ("null", "zero", "full", "tty", "ptmx", "pts", "shm")]


class Landlock(Backend):
    name = "landlock"
    fix = "Use Linux 6.2 or later on x86-64 or Arm64, with Landlock among its security modules."
    guards_subfolders = False
    needs_stand_in_home = True

    def wrap(self, fence: Fence, argv: Sequence[str]) -> list[str]:
        if fence.home_files:
            _link_home(fence)
        readable = [path for path in (Path("/"), *fence.readable) if path not in fence.hidden]
        writable = [*_DEVICES, fence.temp, *fence.writable, *fence.home_files]
        holes = [path for path in (*fence.hidden, *fence.guarded) if path not in writable]
        rules = [
            "online" if fence.network else "offline",
            *(f"r{path}" for path in _around(readable, fence.hidden)),
            *(f"w{path}" for path in _around(writable, holes)),
        ]
        listing = fence.temp.with_name("rules")
        listing.write_bytes(os.fsencode("\0".join(rules)))
        return kept(argv, rules=listing)


def _around(paths: Iterable[Path], holes: Sequence[Path]) -> Iterator[Path]:
    """The largest pieces of `paths` that hold none of `holes`."""
    holes = [hole for hole in holes if os.access(hole, os.F_OK)]
    closed, split = set(holes), {parent for hole in holes for parent in hole.parents}
    pending = list(dict.fromkeys(paths))
    while pending:
        path = pending.pop()
        if path not in split:
            yield path
            continue
        with suppress(OSError):
            pending += [child for child in path.iterdir() if child not in closed]


def _link_home(fence: Fence) -> None:
    # Replacing a file takes rights over its whole folder, which the real home folder cannot give.
    folder = stand_in_folder(fence)
    for entry in home().iterdir():
        if entry not in fence.home_files:
            (folder / entry.name).symlink_to(entry)
    fence.writable.append(folder)
    fence.env["HOME"] = str(folder)
