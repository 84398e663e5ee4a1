"""Linux namespaces: a view is an overlay at the project's own path, or else a copy."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from rebut.errors import RebutError
from rebut.git.credentials import home
from rebut.sandbox.backends import namespaces
from rebut.sandbox.home import private_home_folder
from rebut.sandbox.policy import Backend, Policy

MAX_TEMP_BYTES = 2**31

# Unix sockets are reached through the disk, even with no network, and these folders are where they live.
_EMPTIED = (Path("/tmp"), Path("/var/tmp"), Path("/run"))
_SYSTEM = (Path("/run/current-system"), Path("/run/opengl-driver"))
_RESOLVER = (Path("/etc/resolv.conf"), Path("/run/nscd"), Path("/run/systemd/resolve"))

Mount = tuple[Path, Sequence[str | Path]]


class Bubblewrap(Backend):
    has_namespaces = True
    needs_private_home = True

    def __init__(self, *, overlays: bool) -> None:
        """Overlays need bubblewrap 0.11. Without them, no option is used that 0.6 lacks."""
        self.name = "bubblewrap" if overlays else "bubblewrap-copy"
        self.overlays = overlays

    def fix(self, fault: str) -> str:
        if self.overlays and re.search("overlay|--size", fault):
            return "Install bubblewrap 0.11 or later (conda-forge has it). Until then, views are copies."
        if re.search("PATH|namespace|permi|uid map", fault, re.IGNORECASE):
            return namespaces.advice()
        return "Install bubblewrap 0.6 or later from your system's own packages."

    def wrap(self, policy: Policy, argv: Sequence[str]) -> list[str]:
        bwrap = shutil.which("bwrap")
        if bwrap is None:
            raise RebutError("bwrap is not on the PATH.")
        # No --new-session: the process already has its own, and must stay in the group that is signalled.
        command: list[str | Path] = [
            *(bwrap, "--unshare-user", "--unshare-pid", "--unshare-ipc", "--die-with-parent"),
            *(() if policy.network else ("--unshare-net",)),
            *("--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
        ]
        # A later mount covers an earlier one, and the sort is stable.
        for path, options in sorted(
            _mounts(policy, sized=self.overlays), key=lambda mount: len(mount[0].parts)
        ):
            command += [*options, path]
        return [*map(str, command), "--chdir", str(policy.cwd), "--", *argv]


def _mounts(policy: Policy, *, sized: bool) -> Iterator[Mount]:
    emptied = list(dict.fromkeys(path.resolve() for path in _EMPTIED if path.is_dir()))
    private_home = bool(policy.home_files) and policy.cwd != home()
    covered = {*emptied, *policy.hidden, *policy.overlays, *policy.binds}
    system = [*_SYSTEM, *(path.resolve() for path in _RESOLVER if policy.network)]
    for path in dict.fromkeys([*system, *policy.readable]):
        nearest = next((up for up in path.parents if up in covered or up in policy.writable), None)
        # Anywhere else it can be read already.
        if nearest in covered and nearest not in policy.writable:
            yield path, _as_it_is(path)
    for path in emptied:
        yield path, ("--size", str(MAX_TEMP_BYTES), "--tmpfs") if sized else ("--tmpfs",)
    if private_home:
        yield from _home(policy)
    for path in policy.read_only:
        if any(up in policy.writable for up in path.parents):
            yield path, ("--ro-bind-try", path)
    for path, folder in policy.binds.items():
        yield path, ("--bind", folder)
    for path, layers in policy.overlays.items():
        if path == path.parent:
            continue
        if _has_mounts(layers[0]):
            yield path, ("--ro-bind", layers[0])
        else:
            yield path, (*(word for layer in layers for word in ("--overlay-src", layer)), "--tmp-overlay")
    for path in policy.hidden:
        if os.access(path, os.F_OK):
            yield path, ("--tmpfs",) if path.is_dir() else ("--dev-bind", os.devnull)
    # A mount point cannot be renamed.
    for path in [*policy.writable, *policy.unrenamable, *(() if private_home else policy.home_files)]:
        yield path, ("--bind-try", path)


def _home(policy: Policy) -> Iterator[Mount]:
    yield home(), ("--bind", private_home_folder(policy))
    for entry in home().iterdir():
        if entry not in policy.home_files:
            yield entry, _as_it_is(entry)


def _as_it_is(path: Path) -> Sequence[str | Path]:
    return ("--symlink", path.readlink()) if path.is_symlink() else ("--ro-bind-try", path)


def _has_mounts(folder: Path) -> bool:
    """The kernel refuses an overlay that would uncover what a mount hides."""
    points = (line.split(b" ")[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    inside = os.fsencode(folder).rstrip(b"/") + b"/"
    return any(re.sub(rb"\\(\d{3})", lambda m: bytes([int(m[1], 8)]), p).startswith(inside) for p in points)
