"""The user's index: what is staged, and which working files git has seen as they are now."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from rebut.git.git import git
from rebut.git.objects import Node

# `git status` would tell the same, but it runs the repository's filter programs outside any sandbox.
_ROW = re.compile(
    r"(\d+) (\w+) (\d)\t([^\0]*)\0.*\n  mtime: (\d+):(\d+)\n.*\n.*\n  size: (\d+)\tflags: (\w+)\n"
)
_INTENT_TO_ADD, _SKIP_WORKTREE = 1 << 29, 1 << 30


class Indexed(NamedTuple):
    node: Node
    is_unmerged: bool
    is_placeholder: bool
    """Added with `git add -N`, so a commit would not hold it."""
    is_sparse: bool
    stamp: tuple[int, int]
    """The time and size of the working file when git last read or wrote it."""

    def is_untouched(self, file: str) -> bool:
        try:
            facts = os.lstat(file)
        except OSError:
            return False
        return (facts.st_mtime_ns, facts.st_size) == self.stamp


def read_index(folder: Path, file: Path | None = None) -> dict[str, Indexed]:
    env = {"GIT_INDEX_FILE": str(file)} if file else {}
    listing = os.fsdecode(git(folder, "ls-files", "-z", "--stage", "--debug", env=env))
    return {
        path: Indexed(
            Node(mode, digest),
            is_unmerged=stage != "0",
            is_placeholder=bool(int(flags, 16) & _INTENT_TO_ADD),
            is_sparse=bool(int(flags, 16) & _SKIP_WORKTREE),
            stamp=(int(seconds) * 10**9 + int(nanoseconds), int(size)),
        )
        for mode, digest, stage, path, seconds, nanoseconds, size, flags in _ROW.findall(listing)
    }
