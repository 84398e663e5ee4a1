"""What the user asks of a verify, checked."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from rebut.core.tasks import Guard
from rebut.engine.project import Root
from rebut.errors import InputError
from rebut.formats.verify.events import Effort
from rebut.text.quoting import printable

MAX_ROUNDS = 20
MAX_DEBATERS = 15
MAX_GOAL_CHARS = 50_000

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Request:
    question: str | None = None
    paths: Sequence[PathLike] = ()
    base: str | None = None
    head: str | None = None
    staged: bool = False
    committed: bool = False
    pr: str | int | None = None
    effort: Effort | None = None
    rounds: int | None = None
    debaters: int = 3
    guards: Sequence[str] = ()
    exclude: Sequence[str] = ()
    require_runs: bool = False
    id: str | None = None
    again: bool = False
    follows: PathLike | None = None

    def __post_init__(self) -> None:
        if len(self.goal) > MAX_GOAL_CHARS:
            raise InputError(f"The question is over {MAX_GOAL_CHARS:,} characters. Shorten it.")
        if self.effort not in (None, *get_args(Effort)):
            raise InputError(f"--effort is {self.effort!r}. Give {', '.join(get_args(Effort))}.")
        if self.rounds is not None and not 1 <= self.rounds <= MAX_ROUNDS:
            raise InputError(
                f"--rounds is {self.rounds}. Give 1 to {MAX_ROUNDS}: every finding must be answerable."
            )
        if not 2 <= self.debaters <= MAX_DEBATERS:
            raise InputError(f"--debaters is {self.debaters}. Give 2 to {MAX_DEBATERS}.")
        if self.pr is not None and (self.head is not None or self.staged):
            raise InputError("--pr names the code to judge. Leave out --head and --staged.")
        Guard.each_of(self.guards)

    @property
    def goal(self) -> str:
        return printable(self.question or "").strip()

    @property
    def is_about_a_change(self) -> bool:
        names_change = self.head is not None or self.pr is not None or self.staged
        return self.base is not None or names_change or not (self.goal or self.paths)

    def paths_in(self, root: Path) -> tuple[str, ...]:
        return tuple(dict.fromkeys(_in_project(path, root) for path in listed(self.paths)))


def is_path(word: str, root: Root = None) -> bool:
    """Whether the command's first word is a PATH and not the QUESTION. A mistyped path is still one."""
    looks_like_one = re.fullmatch(r"[\w.~-]*(/[\w.-]*)+|[\w.-]+\.[A-Za-z]\w{0,5}", word, re.ASCII)
    return bool(looks_like_one) or any(
        os.path.lexists(Path(folder, word)) for folder in (".", root or ".") if word
    )


def listed(values: Sequence[PathLike] | PathLike) -> list[str]:
    return [os.fspath(value) for value in ([values] if isinstance(values, str | os.PathLike) else values)]


def _in_project(given: str, root: Path) -> str:
    """Relative to the root. A path is taken from the working directory, if that lies in the project."""
    here = Path.cwd()
    only_here = os.path.lexists(here / given) and not os.path.lexists(root / given)
    start = here if here.is_relative_to(root) or only_here else root
    place = Path(os.path.realpath(start / given))
    if not place.is_relative_to(root):
        raise InputError(f"{given} is outside the project {root}. Run rebut there, or give -C.")
    return place.relative_to(root).as_posix()
