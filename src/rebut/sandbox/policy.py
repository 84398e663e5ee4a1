"""What one process tree may touch, in terms that every backend understands."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Policy:
    """Nothing on the disk can be read or written, but for the paths here.

    The rule for the longest path wins. For one path, the later field does.
    """

    cwd: Path
    temp: Path
    """An empty folder that lasts as long as the process."""
    network: bool = False
    localhost: bool = False
    """Whether it may use this machine's own ports, where it can have no loopback of its own."""
    env: dict[str, str] = field(default_factory=dict)
    readable: list[Path] = field(default_factory=list)
    """A link opens only itself: list its target too."""
    read_only: list[Path] = field(default_factory=list)
    """Not to be written even inside a writable folder."""
    hidden: list[Path] = field(default_factory=list)
    writable: list[Path] = field(default_factory=list)
    unrenamable: list[Path] = field(default_factory=list)
    """Folders inside a writable one that cannot be renamed."""
    overlays: dict[Path, Sequence[Path]] = field(default_factory=dict)
    """Mount points and their layers, lowest first. Writes to them are thrown away."""
    binds: dict[Path, Path] = field(default_factory=dict)
    """Mount points and the folders that they show. Writes to them are kept."""
    replaced: dict[Path, Path] = field(default_factory=dict)
    """Files, and what is shown in their place. A backend that has no mounts hides them."""
    capped: bool = True
    """Whether its processes, its memory and a command's files have a cap."""
    shown_as: dict[Path, str] = field(default_factory=dict)
    """Scratch folders, and the names that they get in output, so that two runs can be compared."""

    def replace(self, file: Path, content: bytes) -> None:
        self.replaced[file] = self.temp.with_name(f"replaced-{os.urandom(6).hex()}")
        self.replaced[file].write_bytes(content)

    def shows(self, path: Path) -> bool:
        opened = {*self.writable, *self.overlays, *self.binds}
        hidden, readable = set(self.hidden) - set(self.writable), set(self.readable)
        rules = (up for up in (path, *path.parents) if up in opened or up in hidden or up in readable)
        return (nearest := next(rules, None)) is not None and nearest not in hidden

    def without_scratch_paths(self, output: str) -> str:
        for path, name in self.shown_as.items():
            output = output.replace(str(path), name)
        return output


class Backend:
    """One way to have the operating system enforce a policy."""

    name: str
    confines = True
    has_namespaces = False
    """Whether a process gets mounts, a `/tmp` and a loopback of its own."""
    overlays = False
    """Whether it can show a view at the project's own path. If not, views are copies."""
    protects_subfolders = True
    """Whether it can keep `.git` read-only inside a writable project."""

    def fix(self, problem: str) -> str:
        """What to do about the problem that the probe found."""
        return ""

    def loopback_advice(self, policy: Policy) -> str:
        """Why a process can open no port under this policy, and what to do; empty if it can."""
        return ""

    def temp_folder(self, policy: Policy) -> str:
        """The temporary folder, as the process sees it."""
        return "/tmp" if self.has_namespaces else str(policy.temp)

    def wrap(self, policy: Policy, argv: Sequence[str]) -> list[str]:
        """The command that runs `argv` under `policy`, and ends all of its processes when it ends."""
        raise NotImplementedError
