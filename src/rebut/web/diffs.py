"""A unified diff from git, as files and numbered rows, with each finding on the line that it accuses."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rebut.text.diffs import Line, hunks, preamble

MAX_ROWS = 2000

_FILE = re.compile(r"^diff --git (.*)\n", re.MULTILINE)
_HEADERS = (
    "diff --git ",
    "similarity ",
    "index ",
    "--- ",
    "+++ ",
    "new file mode 100644",
    "deleted file mode",
)
_RENAMED = "rename from "

Finding = Mapping[str, Any]
"""As in a result's `findings`."""


@dataclass
class Row:
    line: Line
    is_accused: bool = False
    findings: list[Finding] = field(default_factory=list)
    """Those whose accused lines end here."""


@dataclass(frozen=True)
class File:
    path: str
    added: int
    removed: int
    rows: list[Row]
    left_out: int

    @property
    def findings(self) -> list[Finding]:
        return [finding for row in self.rows for finding in row.findings]

    @property
    def old_path(self) -> str | None:
        """Of a file that was renamed."""
        notes = (row.line.text for row in self.rows if row.line.kind == "note")
        return next((note.removeprefix(_RENAMED) for note in notes if note.startswith(_RENAMED)), None)

    @property
    def stretches(self) -> Iterator[list[Row]]:
        """The rows, cut after each one that has findings."""
        ends = [place for place, row in enumerate(self.rows, 1) if row.findings or place == len(self.rows)]
        return (self.rows[start:end] for start, end in zip([0, *ends], ends, strict=False))


@dataclass(frozen=True)
class Diff:
    files: list[File]
    elsewhere: list[Finding]
    """The findings that accuse none of the rows."""


def by_file(diff: str) -> list[tuple[str, str]]:
    _, *pieces = _FILE.split(diff)
    # Without renames the names are "a/PATH b/PATH", and PATH may hold spaces.
    paths = (names[: len(names) // 2].strip('"').removeprefix("a/") for names in pieces[::2])
    return list(zip(paths, pieces[1::2], strict=True))


def parse(diffs: Iterable[tuple[str, str]], findings: Sequence[Finding] = ()) -> Diff:
    """From each path with its diff. Files with findings come first, and only `MAX_ROWS` rows are kept."""
    accused = [finding["accused"]["path"] for finding in findings]
    files, room = [], MAX_ROWS
    for path, body in sorted(diffs, key=lambda file: [*accused, file[0]].index(file[0])):
        lines = list(_lines(body))
        kinds = [line.kind for line in lines]
        rows = [Row(line) for line in lines[:room]]
        files.append(File(path, kinds.count("added"), kinds.count("removed"), rows, len(lines) - len(rows)))
        room -= len(rows)
    rows_of = {file.path: file.rows for file in files}
    elsewhere = [
        it for it, path in zip(findings, accused, strict=True) if not _place(it, rows_of.get(path, []))
    ]
    return Diff(files, elsewhere)


def _lines(body: str) -> Iterator[Line]:
    yield from (Line("note", line) for line in preamble(body) if not line.startswith(_HEADERS))
    for hunk in hunks(body):
        yield Line("note", hunk.header)
        yield from hunk.lines()


def _place(finding: Finding, rows: Sequence[Row]) -> bool:
    """A number can mean a new line or a removed one, so the words must fit too."""
    first, quoted = finding["accused"]["line"], finding["accused"]["text"].strip().split("\n")
    for kinds in (("added", "same"), ("removed",)):
        numbers = range(first, first + len(quoted))
        found = [row for row in rows if row.line.kind in kinds and row.line.number in numbers]
        if found and found[0].line.number == first and _letters(quoted[0]) in _letters(found[0].line.text):
            for row in found:
                row.is_accused = True
            found[-1].findings.append(finding)
            return True
    return False


def _letters(text: str) -> str:
    return "".join(unicodedata.normalize("NFC", text).split())
