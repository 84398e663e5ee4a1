"""A unified diff from git, as files and numbered rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rebut.core.diffs import Line, hunks, preamble

MAX_ROWS = 2000

_FILE = re.compile(r"^diff --git (.*)\n", re.MULTILINE)
_PLUMBING = ("index ", "--- ", "+++ ")


@dataclass(frozen=True)
class File:
    path: str
    added: int
    removed: int
    rows: list[Line]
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


def _rows(body: str) -> Iterator[Line]:
    yield from (Line("note", line) for line in preamble(body) if not line.startswith(_PLUMBING))
    for hunk in hunks(body):
        yield Line("note", hunk.header)
        yield from hunk.lines()
