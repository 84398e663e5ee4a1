"""Calls to git's plumbing, with nothing of the user's that could run a program or take a lock."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from rebut.errors import InputError, RebutError

_OPTIONS = ("-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}", "-c", "core.quotePath=false")
_QUIET = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
# Any other GIT_ variable, as a hook sets them, would aim the call at another repository or index.
_INHERITED = ("GIT_CONFIG", "GIT_EXEC_PATH", "GIT_CEILING_DIRECTORIES")


class GitError(RebutError):
    def __init__(self, command: str, said: str) -> None:
        super().__init__(f"git {command} failed: {said or 'no reason given'}")
        self.said = said


def git(folder: Path, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(_INHERITED)}
    try:
        done = subprocess.run(
            ["git", "-C", folder, *_OPTIONS, *args],
            input=stdin,
            capture_output=True,
            env={**inherited, **_QUIET, **(env or {})},
            check=False,
        )
    except FileNotFoundError:
        raise InputError("git is not installed, and rebut needs it to freeze code. Install git.") from None
    if done.returncode:
        raise GitError(args[0], os.fsdecode(done.stderr).strip())
    return done.stdout


def records(output: bytes) -> list[str]:
    """The items of a `-z` listing."""
    return os.fsdecode(output).split("\0")[:-1]
