"""The cases of a manifest, and the folders that hold them."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

BASE_BRANCH = "main"
LARGE_LINES = 250
"""A change counts as large from this many changed lines, unless the manifest says."""

_INSTALLED = {".venv", "node_modules"}
_GIT_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_AUTHOR_NAME": "benchmark",
    "GIT_AUTHOR_EMAIL": "benchmark@example.invalid",
    "GIT_COMMITTER_NAME": "benchmark",
    "GIT_COMMITTER_EMAIL": "benchmark@example.invalid",
}


class Failure(Exception):
    """A case could not be built, run or scored."""


class Run(BaseModel):
    command: str
    files: dict[str, str] = {}
    shows: str = ""


class Case(BaseModel):
    """A line of the manifest."""

    case: str
    repo: str
    base: str
    change: str
    setup: str
    tests: str
    changed_lines: int
    language: str = ""
    large: bool | None = None
    fix: str | None = None
    kind: str | None = None
    bug: str | None = None
    where: str | None = None

    @property
    def is_large(self) -> bool:
        return self.changed_lines >= LARGE_LINES if self.large is None else self.large

    @property
    def is_odd(self) -> bool:
        return self.case[-1] in "13579"


class Answer(Case):
    """A case with what no seat may see."""

    confirming: Run | None = None
    """Fails on the change, and passes with `fixed`."""
    fixed: dict[str, str] = {}
    """The source files that differ once the bug is fixed."""
    fixed_by: str | None = None
    """`patch`: the fix laid on the change. `files` or `commit`: taken from the fix commit."""


@dataclass(frozen=True)
class Folder:
    """`path` holds what seats may see. The answers lie beside it."""

    path: Path

    @property
    def answers(self) -> Path:
        return self.path.with_name(f"{self.path.name}-answers")

    def built(self, case: Case) -> Path:
        return self.path / "built" / case.case

    def newest(self, case: Case) -> Path:
        """The project at the newest commit of its clone."""
        return self.answers / "newest" / case.case

    def run(self, name: str) -> Path:
        return self.path / "runs" / name

    def cases(self) -> list[Answer]:
        files = sorted(self.answers.glob("*.json"))
        if not files:
            raise Failure(f"{self.answers} holds no cases. Run `build` first.")
        return [Answer.model_validate_json(file.read_bytes()) for file in files]

    def checkout(self, case: Case, place: Path) -> Path:
        """A copy of the built case, so that no review sees another's log."""
        built = self.built(case)
        shutil.rmtree(place, ignore_errors=True)
        shutil.copytree(built, place, symlinks=True, copy_function=_copy, ignore=_without_caches)
        # An editable install and a package's scripts name the folder where they were made.
        found = subprocess.run(["grep", "-rIlZF", str(built), place], capture_output=True, text=True)
        for file in map(Path, filter(None, found.stdout.split("\0"))):
            text, mode = file.read_bytes(), file.stat().st_mode
            file.unlink()
            file.write_bytes(text.replace(bytes(built), bytes(place)))
            file.chmod(mode)
        return place


def read_manifest(path: Path) -> list[Case]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return [Case(**json.loads(line)) for line in lines if line.strip()]


def git_bytes(where: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    done = subprocess.run(
        ["git", "-C", where, *arguments], input=stdin, capture_output=True, env=os.environ | _GIT_ENVIRONMENT
    )
    if done.returncode:
        raise Failure(f"git {arguments[0]} failed in {where}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def git(where: Path, *arguments: str, stdin: str = "") -> str:
    return git_bytes(where, *arguments, stdin=stdin.encode()).decode(errors="replace").rstrip("\n")


def _copy(source: str, target: str) -> None:
    # Installed packages are large, and nobody edits them.
    (os.link if _INSTALLED & set(Path(source).parts) else shutil.copy2)(source, target)


def _without_caches(_: str, names: list[str]) -> set[str]:
    return {".rebut", "__pycache__"}.intersection(names)
