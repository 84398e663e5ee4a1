"""What one process tree may touch, in terms that every backend understands."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Policy:
    """The disk can be read and not written, but for the paths here.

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
    """To be read even inside a hidden folder, or one that the backend empties."""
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
    home_files: list[Path] = field(default_factory=list)
    """Writable files right in the home folder, which a program may replace by a rename."""
    shown_as: dict[Path, str] = field(default_factory=dict)
    """Scratch folders, and the names that they get in output, so that two runs can be compared."""

    @property
    def private_home(self) -> Path:
        """The folder that takes the home folder's place, so that `home_files` can be replaced."""
        return self.temp.with_name("home")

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
    needs_private_home = False
    """Whether `home_files` can only be replaced inside a folder that takes the home folder's place."""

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


@contextmanager
def private_home(policy: Policy) -> Iterator[None]:
    """Put `home_files` in a folder where a program may replace them, and copy back those that it did."""
    folder = policy.private_home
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
