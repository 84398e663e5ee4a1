"""What one process tree may touch, in terms that every back end understands."""

from collections.abc import Sequence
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
    env: dict[str, str] = field(default_factory=dict)
    readable: list[Path] = field(default_factory=list)
    """To be read even inside a hidden folder, or one that the back end empties."""
    read_only: list[Path] = field(default_factory=list)
    """Not to be written even inside a writable folder."""
    hidden: list[Path] = field(default_factory=list)
    writable: list[Path] = field(default_factory=list)
    unrenamable: list[Path] = field(default_factory=list)
    """Folders inside a writable one that cannot be renamed."""
    overlays: dict[Path, Sequence[Path]] = field(default_factory=dict)
    """Mount points and their layers, lowest first. Writes to them are thrown away."""
    home_files: list[Path] = field(default_factory=list)
    """Writable files right in the home folder, which a program may replace by a rename."""


class Backend:
    """One way to have the operating system enforce a policy."""

    name: str
    fix: str = ""
    """What to do when it does not work."""
    confines = True
    mounts = False
    """Whether it can show a view at the project's own path. If not, views are copies."""
    protects_subfolders = True
    """Whether it can keep `.git` read-only inside a writable project."""
    needs_private_home = False
    """Whether `home_files` can only be replaced inside a folder that takes the home folder's place."""

    def wrap(self, policy: Policy, argv: Sequence[str]) -> list[str]:
        """The command that runs `argv` under `policy`, and ends all of its processes when it ends."""
        raise NotImplementedError
