"""Linux namespaces: a view is an overlay at the project's own path."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from rebut.errors import RebutError
from rebut.sandbox.fence import Backend, Fence
from rebut.sandbox.home import stand_in_folder
from rebut.trees.credentials import home

MAX_TEMP_BYTES = 2**31

# Unix sockets are reached through the disk, even with no network, and these folders are where they live.
_EMPTIED = (Path("/tmp"), Path("/var/tmp"), Path("/run"))
_SYSTEM = (Path("/run/current-system"), Path("/run/opengl-driver"))
_RESOLVER = (Path("/etc/resolv.conf"), Path("/run/nscd"), Path("/run/systemd/resolve"))

Mount = tuple[Path, Sequence[str | Path]]


class Bubblewrap(Backend):
    name = "bubblewrap"
    fix = (
        "Install bubblewrap 0.11 or later (`apt install bubblewrap`, or from conda-forge), "
        "and let it make user namespaces."
    )
    mounts = True
    needs_stand_in_home = True

    def wrap(self, fence: Fence, argv: Sequence[str]) -> list[str]:
        bwrap = shutil.which("bwrap")
        if bwrap is None:
            raise RebutError("bwrap is not on the PATH.")
        fence.env["TMPDIR"] = "/tmp"
        # No --new-session: the process already has its own, and must stay in the group that is signalled.
        command: list[str | Path] = [
            *(bwrap, "--unshare-user", "--unshare-pid", "--unshare-ipc", "--die-with-parent"),
            *(() if fence.network else ("--unshare-net",)),
            *("--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
        ]
        # A later mount covers an earlier one, and the sort is stable.
        for path, options in sorted(_mounts(fence), key=lambda mount: len(mount[0].parts)):
            command += [*options, path]
        return [*map(str, command), "--chdir", str(fence.cwd), "--", *argv]


def _mounts(fence: Fence) -> Iterator[Mount]:
    emptied = list(dict.fromkeys(path.resolve() for path in _EMPTIED if path.is_dir()))
    stand_in = bool(fence.home_files) and fence.cwd != home()
    covered = {*emptied, *fence.hidden, *fence.overlays}
    system = [*_SYSTEM, *(path.resolve() for path in _RESOLVER if fence.network)]
    for path in dict.fromkeys([*system, *fence.readable]):
        nearest = next((up for up in path.parents if up in covered or up in fence.writable), None)
        # Anywhere else it can be read already.
        if nearest in covered and nearest not in fence.writable:
            yield path, _as_it_is(path)
    for path in emptied:
        yield path, ("--size", str(MAX_TEMP_BYTES), "--tmpfs")
    if stand_in:
        yield from _home(fence)
    for path in fence.guarded:
        if any(up in fence.writable for up in path.parents):
            yield path, ("--ro-bind-try", path)
    for path, layers in fence.overlays.items():
        if path == path.parent:
            continue
        if _has_mounts(layers[0]):
            yield path, ("--ro-bind", layers[0])
        else:
            yield path, (*(word for layer in layers for word in ("--overlay-src", layer)), "--tmp-overlay")
    for path in fence.hidden:
        if os.access(path, os.F_OK):
            yield path, ("--tmpfs",) if path.is_dir() else ("--dev-bind", os.devnull)
    # A mount point cannot be renamed.
    for path in [*fence.writable, *fence.pinned, *(() if stand_in else fence.home_files)]:
        yield path, ("--bind-try", path)


def _home(fence: Fence) -> Iterator[Mount]:
    yield home(), ("--bind", stand_in_folder(fence))
    for entry in home().iterdir():
        if entry not in fence.home_files:
            yield entry, _as_it_is(entry)


def _as_it_is(path: Path) -> Sequence[str | Path]:
    return ("--symlink", path.readlink()) if path.is_symlink() else ("--ro-bind-try", path)


def _has_mounts(folder: Path) -> bool:
    """The kernel refuses an overlay that would uncover what a mount hides."""
    points = (line.split(b" ")[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    inside = os.fsencode(folder).rstrip(b"/") + b"/"
    return any(re.sub(rb"\\(\d{3})", lambda m: bytes([int(m[1], 8)]), p).startswith(inside) for p in points)
