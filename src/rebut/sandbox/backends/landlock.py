"""Linux with nothing installed. Landlock can only grant: a path is denied by granting its siblings."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rebut.git.credentials import home
from rebut.sandbox.backends import namespaces
from rebut.sandbox.backends.plain import supervised
from rebut.sandbox.home import private_home_folder
from rebut.sandbox.policy import Backend, Policy

_DEVICES = [Path("/dev", name) for name in ("null", "zero", "full", "tty", "ptmx", "pts", "shm")]


class Landlock(Backend):
    name = "landlock"
    protects_subfolders = False
    needs_private_home = True

    def fix(self, fault: str) -> str:
        return "Use Linux 6.2 or later on x86-64 or Arm64, with Landlock among its security modules."

    def loopback_advice(self, policy: Policy) -> str:
        if policy.network:
            return ""
        return (
            "Under Landlock a command can open no port, nor before Landlock 9 a Unix socket, so tests that "
            f"start a server fail. bubblewrap gives each run a loopback of its own. {namespaces.advice()} "
            "Or pass `--allow network`: commands then have the network, and your files stay protected."
        )

    def wrap(self, policy: Policy, argv: Sequence[str]) -> list[str]:
        if policy.home_files:
            _link_home(policy)
        readable = [path for path in (Path("/"), *policy.readable) if path not in policy.hidden]
        writable = [*_DEVICES, policy.temp, *policy.writable, *policy.home_files]
        denied = [path for path in (*policy.hidden, *policy.read_only) if path not in writable]
        rules = [
            "online" if policy.network else "offline",
            *(f"r{path}" for path in _all_except(readable, policy.hidden)),
            *(f"w{path}" for path in _all_except(writable, denied)),
        ]
        listing = policy.temp.with_name("rules")
        listing.write_bytes(os.fsencode("\0".join(rules)))
        return supervised(argv, rules=listing)


def _all_except(paths: Iterable[Path], denied: Sequence[Path]) -> Iterator[Path]:
    """The largest pieces of `paths` that hold none of `denied`."""
    denied = [place for place in denied if os.access(place, os.F_OK)]
    closed, split = set(denied), {parent for place in denied for parent in place.parents}
    pending = list(dict.fromkeys(paths))
    while pending:
        path = pending.pop()
        if path not in split:
            yield path
            continue
        with suppress(OSError):
            pending += [child for child in path.iterdir() if child not in closed]


def _link_home(policy: Policy) -> None:
    # Replacing a file takes rights over its whole folder, which the real home folder cannot give.
    folder = private_home_folder(policy)
    for entry in home().iterdir():
        if entry not in policy.home_files:
            (folder / entry.name).symlink_to(entry)
    policy.writable.append(folder)
    policy.env["HOME"] = str(folder)
