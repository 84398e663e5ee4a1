"""Writing and reading unified diffs. Each function deals with a single file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import unified_diff
from typing import Literal

_HEADER = re.compile(r"^(@@ -(\d+)\S* \+(\d+)(?:,(\d+))? @@.*)\n?", re.MULTILINE)


@dataclass(frozen=True)
class Line:
    kind: Literal["added", "removed", "same", "note"]
    text: str
    old: int | None = None
    new: int | None = None
    """Its number in each file that holds it."""

    @property
    def number(self) -> int | None:
        return self.old if self.new is None else self.new


@dataclass(frozen=True)
class Hunk:
    header: str
    old_first: int
    first: int
    count: int
    """How many lines of the new file it covers, from `first`."""
    body: str

    def lines(self) -> Iterator[Line]:
        old, new = self.old_first, self.first
        for line in _split(self.body):
            if line.startswith("+"):
                yield Line("added", line[1:], new=new)
                new += 1
            elif line.startswith("-"):
                yield Line("removed", line[1:], old=old)
                old += 1
            elif line.startswith("\\"):
                yield Line("note", line)
            else:
                yield Line("same", line[1:], old, new)
                old, new = old + 1, new + 1


def unified(old: str, new: str, path: str) -> str:
    """A diff for `git apply` or `patch -p1`."""
    # The tab tells `patch` where a name with spaces ends.
    name = path + "\t" * (" " in path)
    before, after = (re.findall(r".*\n|.+", text) for text in (old, new))
    lines = unified_diff(before, after, f"a/{name}", f"b/{name}")
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def hunks(diff: str) -> list[Hunk]:
    _, *pieces = _HEADER.split(diff)
    return [
        Hunk(header.removesuffix("\r"), int(old_first), int(first), int(count or 1), body)
        for header, old_first, first, count, body in zip(*(pieces[n::5] for n in range(5)), strict=True)
    ]


def preamble(diff: str) -> list[str]:
    """The lines before the first hunk."""
    return _split(_HEADER.split(diff, maxsplit=1)[0])


def _split(text: str) -> list[str]:
    return [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")] if text else []
