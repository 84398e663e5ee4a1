"""A unified diff from git, as files and numbered rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

MAX_ROWS = 2000

_FILE = re.compile(r"^diff --git (.*)\n", re.MULTILINE)
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)\S* @@")
_PLUMBING = ("index ", "--- ", "+++ ")


@dataclass(frozen=True)
class Row:
    kind: Literal["added", "removed", "same", "note"]
    text: str
    number: int | None = None


@dataclass(frozen=True)
class File:
    path: str
    added: int
    removed: int
    rows: list[Row]
    left_out: int


Diff = list[File]


def parse(diff: str) -> Diff:
    """Every file is named, but only the first `MAX_ROWS` rows of all are kept."""
    files, room = [], MAX_ROWS
    _, *pieces = _FILE.split(diff)
    for names, body in zip(pieces[::2], pieces[1::2], strict=True):
        rows = list(_rows(body))
        kinds = [row.kind for row in rows]
        # Without renames the line is "a/PATH b/PATH", and PATH may hold spaces.
        path = names[: len(names) // 2].strip('"').removeprefix("a/")
        kept = rows[:room]
        files.append(File(path, kinds.count("added"), kinds.count("removed"), kept, len(rows) - len(kept)))
        room -= len(kept)
    return files


def _rows(body: str) -> Iterator[Row]:
    old = new = None
    for line in body.removesuffix("\n").split("\n"):
        line = line.removesuffix("\r")
        if hunk := _HUNK.match(line):
            old, new = map(int, hunk.groups())
            yield Row("note", line)
        elif old is None or new is None:
            if not line.startswith(_PLUMBING):
                yield Row("note", line)
        elif line.startswith("+"):
            yield Row("added", line[1:], new)
            new += 1
        elif line.startswith("-"):
            yield Row("removed", line[1:], old)
            old += 1
        elif line.startswith("\\"):
            yield Row("note", line)
        else:
            yield Row("same", line[1:], new)
            old, new = old + 1, new + 1
