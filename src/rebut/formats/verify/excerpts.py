"""What a seat is shown of a scope: each diff with its enclosing functions, in parts that fit one brief.

Source comes first, then tests, then docs. Every file is in some part.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import PurePosixPath

from rebut.core.scope import ScopeFile
from rebut.text.blocks import Span, enclosing, opener_of
from rebut.text.diffs import Line, hunks
from rebut.text.quoting import estimate_tokens

# Lines around the change may add this much to the diffs, and a little more.
_CONTEXT_SHARE, _CONTEXT_CHARS = 0.8, 1_500

_MARKS = {"added": "+", "removed": "-", "same": " ", "note": ""}


@dataclass(frozen=True)
class Piece:
    """Lines that follow each other in a file, with those that the change removed among them."""

    path: str
    first: int
    rows: tuple[Line, ...]
    is_diff: bool = False
    inside: str = ""
    """The line that opens the function, where the piece starts below it."""

    @cached_property
    def lines(self) -> tuple[str, ...]:
        """As the file has them now."""
        return tuple(row.text for row in self.rows if row.kind in ("added", "same"))

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    @property
    def diff(self) -> str:
        rows = (_MARKS[row.kind] + row.text for row in self.rows)
        return "\n".join([f"@@ line {self.first} @@ {self.inside}".rstrip(), *rows])

    @property
    def last(self) -> int:
        return self.first + len(self.lines) - 1

    @cached_property
    def tokens(self) -> int:
        return sum(estimate_tokens(row.text) for row in self.rows)

    def cut(self, start: int, end: int) -> "Piece":
        skipped = sum(row.kind in ("added", "same") for row in self.rows[:start])
        return replace(self, first=self.first + skipped, rows=self.rows[start:end])


def pieces_of(files: Sequence[ScopeFile]) -> dict[str, list[Piece]]:
    lines = {file.path: _lines(file.text) for file in files}
    spans = {file.path: [(h.first, h.first + h.count - 1) for h in hunks(file.diff)] for file in files}
    # The cheapest functions are completed first, so that one long function does not crowd out ten short ones.
    wanted = [
        (sum(len(line) + 2 for line in lines[file.path][span[0] - 1 : span[1]]), file.path, span)
        for file in files
        if file.kind == "source" and file.text and not file.is_new
        for span in sorted(_functions(file, lines[file.path]))
    ]
    spare = _CONTEXT_CHARS + _CONTEXT_SHARE * sum(len(file.diff) for file in files)
    for _, path, (first, last) in sorted(wanted):
        shown = {number for start, end in spans[path] for number in range(start, end + 1)}
        cost = sum(
            len(lines[path][number - 1]) + 2 for number in range(first, last + 1) if number not in shown
        )
        if cost <= spare:
            spare -= cost
            spans[path].append((first, last))
    return {file.path: _pieces(file, lines[file.path], spans[file.path]) for file in files}


def around(file: ScopeFile, line: int, margin: int) -> Piece:
    first = max(1, line - margin)
    return _plain(file.path, first, _lines(file.text)[first - 1 : line + margin])


def _functions(file: ScopeFile, lines: Sequence[str]) -> set[Span]:
    spans: set[Span] = set()
    for hunk in hunks(file.diff):
        number = hunk.first
        for row in hunk.lines():
            # A removed line lay between two that are still there, and belongs with the one above.
            place = min(number if row.kind == "added" else number - 1, len(lines))
            if row.kind in ("added", "removed") and place > 0 and not any(a <= place <= b for a, b in spans):
                spans.add(enclosing(lines, place))
            number += row.kind in ("added", "same")
    return spans


def _pieces(file: ScopeFile, lines: Sequence[str], spans: Sequence[Span]) -> list[Piece]:
    if not file.diff or (file.is_new and file.text):
        return [_plain(file.path, first, lines[first - 1 : last]) for first, last in file.stretches]
    as_git_has_it = [Piece(file.path, h.first or 1, tuple(h.lines()), True) for h in hunks(file.diff)]
    if file.text and file.renamed_from and not as_git_has_it and not file.is_only_renamed:
        return [_plain(file.path, 1, lines)]
    if not (as_git_has_it and file.text):
        return as_git_has_it or [Piece(file.path, 1, (), is_diff=True)]
    added = file.added
    removed: dict[int, list[Line]] = {}
    for hunk in hunks(file.diff):
        number = hunk.first + (hunk.count == 0)
        for row in hunk.lines():
            if row.kind == "removed":
                removed.setdefault(number, []).append(row)
            number += row.kind in ("added", "same")
    pieces = []
    for first, last in _joined(spans):
        rows: list[Line] = []
        for number, text in enumerate(lines[first - 1 : last], first):
            rows += [*removed.pop(number, ()), Line("added" if number in added else "same", text)]
        opener = opener_of(lines, first)
        inside = lines[opener - 1].strip()[:100] if opener and opener < first else ""
        pieces.append(Piece(file.path, first, (*rows, *removed.pop(last + 1, ())), True, inside))
    # git and rebut can count a file's lines differently. Then git's own hunks are the truth.
    is_true = not removed and all(
        lines[row.new - 1 : row.new] == (row.text,)
        for hunk in hunks(file.diff)
        for row in hunk.lines()
        if row.kind == "added" and row.new
    )
    return pieces if is_true else as_git_has_it


def _joined(spans: Sequence[Span]) -> list[Span]:
    joined: list[Span] = []
    for first, last in sorted(spans):
        if joined and first <= joined[-1][1] + 3:
            first, end = joined.pop()
            last = max(last, end)
        joined.append((max(first, 1), last))
    return joined


def _plain(path: str, first: int, lines: Sequence[str]) -> Piece:
    return Piece(path, first, tuple(Line("same", line) for line in lines))


def _lines(text: str) -> tuple[str, ...]:
    return tuple(text.removesuffix("\n").split("\n"))


_ORDER = ("source", "test", "docs", "data")
_NUMBER_TOKENS = 3
_NOTE_TOKENS = 50
"""For a file that is described and has no lines to show."""

Part = tuple[Piece, ...]


@lru_cache(maxsize=8)
def split(files: tuple[ScopeFile, ...], room: int) -> tuple[Part, ...]:
    pieces = {
        path: [small for piece in whole for small in _fitted(piece, room)]
        for path, whole in pieces_of(files).items()
    }
    ordered = sorted(files, key=lambda file: _ORDER.index(file.kind))
    tests = [file for file in ordered if file.kind == "test" and file.diff]
    source = [file for file in ordered if file.kind == "source"]
    others = [file for file in ordered if file.kind != "source" and not (file.kind == "test" and file.diff)]
    parts: list[list[Piece]] = []
    for group in [*_related(source), *([file] for file in others)]:
        for unit in _units([pieces[file.path] for file in group], room):
            if not parts or _size(parts[-1]) + _size(unit) > room:
                parts.append([])
            parts[-1] += unit
    # A changed test goes beside its code, where that has room.
    for file in tests:
        for unit in _units([pieces[file.path]], room):
            if roomy := [part for part in parts if _size(part) + _size(unit) <= room]:
                max(roomy, key=lambda part: any(_stem(p.path) in file.path for p in part)).extend(unit)
            else:
                parts.append(unit)
    rank = {file.path: _ORDER.index(file.kind) for file in files}
    return tuple(tuple(sorted(part, key=lambda piece: rank[piece.path])) for part in parts)


def _related(files: Sequence[ScopeFile]) -> list[list[ScopeFile]]:
    """Files together with those whose names they use. Groups stay in the order of their paths."""
    by_stem = {_stem(file.path): file for file in files}
    group_of = {file.path: [file] for file in files}
    for file in files:
        for word in sorted(by_stem.keys() & set(re.findall(r"[\w-]+", file.text))):
            ours, theirs = group_of[file.path], group_of[by_stem[word].path]
            if ours is not theirs:
                merged = sorted(ours + theirs, key=lambda member: member.path)
                group_of |= {member.path: merged for member in merged}
    return list({id(group): group for group in group_of.values()}.values())


def _units(files: list[list[Piece]], room: int) -> Iterator[list[Piece]]:
    """What should share a part, as far as it fits one: a group, else a file, else a piece."""
    if _size(group := [piece for file in files for piece in file]) <= room:
        yield group
        return
    for file in files:
        yield from [file] if _size(file) <= room else ([piece] for piece in file)


def _fitted(piece: Piece, room: int) -> Iterator[Piece]:
    start, used = 0, 0
    for index, line in enumerate(piece.rows):
        if used and used + _tokens(line.text) > room:
            yield piece.cut(start, index)
            start, used = index, 0
        used += _tokens(line.text)
    yield piece.cut(start, len(piece.rows)) if start else piece


def _stem(path: str) -> str:
    place = PurePosixPath(path)
    return place.parent.name if place.stem in ("__init__", "index", "mod") else place.stem


def _size(pieces: Sequence[Piece]) -> int:
    return sum(piece.tokens + _NUMBER_TOKENS * len(piece.rows) or _NOTE_TOKENS for piece in pieces)


def _tokens(line: str) -> int:
    return estimate_tokens(line) + _NUMBER_TOKENS
