"""What a seat is shown of a scope: each diff with its enclosing functions, in parts that fit one brief.

The names say what the author means and has covered. A hunk that changes or removes a line stays whole.

Source comes first, then tests, then docs. Only tests and fixtures can be dropped: they never cost a part of
their own, so those that have no room beside the rest are only named.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import PurePosixPath

from rebut.core.scope import ScopeFile
from rebut.text.diffs import Line, hunks
from rebut.text.quoting import estimate_tokens

LONGEST_FUNCTION = 150
"""Lines. Of a longer one, only those near the change are shown."""
_MARGIN_LINES = 12
# Lines around the change may add this much to the diffs, and a little more.
_CONTEXT_SHARE, _CONTEXT_CHARS = 0.8, 1_500

_DEFINITION = re.compile(
    r"\s*(?:[\w.$]+\s+)*(?:def|function\*?|func|fn|sub|class|impl|struct|interface)\b"
    r"|\s*(?!(?:\} *)?(?:if|for|while|switch|catch|else|do|try|match)\b)[\w$].*\).*(?:\{|=>)\s*$"
)
_CLOSER = re.compile(r"\s*(?:[)\]}]|end\b)")
_MARKS = {"added": "+", "removed": "-", "same": " ", "note": ""}

Span = tuple[int, int]
"""The first and last line, counted from 1."""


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
        if file.kind == "source" and not (file.is_new or file.deleted)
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


def enclosing(lines: Sequence[str], number: int) -> Span:
    """The function around a line, told by indentation. With none, or a long one, the lines near it."""
    if opener := _opener(lines, number):
        depth, last = _indent(lines[opener - 1]), opener
        for place, line in enumerate(lines[opener : opener + LONGEST_FUNCTION], opener + 1):
            if line.strip() and _indent(line) <= depth and not _CLOSER.match(line):
                return opener, max(last, number)
            last = place if line.strip() else last
        if opener + LONGEST_FUNCTION >= len(lines):
            return opener, max(last, number)
    return max(1, number - _MARGIN_LINES), min(len(lines), number + _MARGIN_LINES)


def _opener(lines: Sequence[str], number: int) -> int | None:
    depth = 1_000
    for place in range(min(number, len(lines)), 0, -1):
        line = lines[place - 1]
        if line.strip() and _indent(line) < depth and not _CLOSER.match(line):
            if _DEFINITION.match(line[:300]):
                return place
            if not (depth := _indent(line)):
                break
    return None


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
    if file.is_new or not file.diff:
        return [_plain(file.path, first, lines[first - 1 : last]) for first, last in file.stretches]
    rows = [row for hunk in hunks(file.diff) for row in hunk.lines()]
    if file.renamed_from and not rows and not file.is_only_renamed:
        return [_plain(file.path, 1, lines)]
    if file.deleted or not rows or not file.text:
        return [Piece(file.path, 1, tuple(rows), is_diff=True)]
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
        rows = []
        for number, text in enumerate(lines[first - 1 : last], first):
            rows += [*removed.pop(number, ()), Line("added" if number in added else "same", text)]
        opener = _opener(lines, first)
        inside = lines[opener - 1].strip()[:100] if opener and opener < first else ""
        pieces.append(Piece(file.path, first, (*rows, *removed.pop(last + 1, ())), True, inside))
    # git and rebut can count a file's lines differently. Then git's own hunks are the truth.
    is_true = not removed and all(
        lines[row.new - 1 : row.new] == (row.text,)
        for hunk in hunks(file.diff)
        for row in hunk.lines()
        if row.kind == "added" and row.new
    )
    return (
        pieces if is_true else [Piece(file.path, h.first, tuple(h.lines()), True) for h in hunks(file.diff)]
    )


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


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


MOST_SHOWN_TOKENS = 1_000

_TEST_NAME = re.compile(
    r"""\s*(?:(?:\w+\s+)*(?:def|func|fn|fun|function|void)\s+(?P<function>[Tt]est\w*)
    |(?:it|test)(?:\.\w+)?[( ]\s*(?P<quote>["'`])(?P<title>.+?)(?P=quote))""",
    re.VERBOSE,
)


def named_only(files: Sequence[ScopeFile], pieces: Mapping[str, Sequence[Piece]]) -> dict[Piece, list[str]]:
    """The pieces to leave out, with the tests in each. One in which no test is recognised stays."""
    if not any(file.kind == "source" for file in files):
        return {}
    added = {
        piece: names
        for file in files
        if file.kind == "test" and file.diff
        for piece in pieces[file.path]
        if all(row.kind != "removed" for row in piece.rows) and (names := _names(piece))
    }
    return added if sum(piece.tokens for piece in added) > MOST_SHOWN_TOKENS else {}


def _names(piece: Piece) -> list[str]:
    written = (row.text for row in piece.rows if row.kind == "added" or not piece.is_diff)
    found = (_TEST_NAME.match(line[:300]) for line in written)
    return [name["function"] or name["title"] for name in found if name]


_ORDER = ("source", "test", "docs", "data")
_NUMBER_TOKENS = 3

Part = tuple[Piece, ...]


@dataclass(frozen=True)
class Split:
    parts: tuple[Part, ...]
    not_shown: tuple[str, ...]
    named_tests: dict[str, list[str]]
    """By path, the added tests of which only the names are shown."""


@lru_cache(maxsize=8)
def split(files: tuple[ScopeFile, ...], room: int) -> Split:
    uncut = pieces_of(files)
    left_out, named_tests = named_only(files, uncut), dict[str, list[str]]()
    for piece, names in left_out.items():
        named_tests.setdefault(piece.path, []).extend(names)
    pieces = {
        path: [small for piece in whole if piece not in left_out for small in _fitted(piece, room)]
        for path, whole in uncut.items()
    }
    ordered = sorted(files, key=lambda file: _ORDER.index(file.kind))
    # With no change to go by, the user named all of it. And a change may be nothing but tests.
    main = [file for file in ordered if file.kind != "test" or not file.diff] or ordered
    parts: list[list[Piece]] = []
    source = [file for file in main if file.kind == "source"]
    for group in [*_related(source), *([file] for file in main if file.kind != "source")]:
        for unit in _units([pieces[file.path] for file in group], room):
            if not parts or _size(parts[-1]) + _size(unit) > room:
                parts.append([])
            parts[-1] += unit
    not_shown = []
    placed = {file.path for file in main}
    for file in (file for file in ordered if file.path not in placed):
        roomy = [part for part in parts if _size(part) + _size(pieces[file.path]) <= room]
        if roomy:
            max(roomy, key=lambda part: any(_stem(p.path) in file.path for p in part)).extend(
                pieces[file.path]
            )
        else:
            not_shown.append(file.path)
    rank = {file.path: _ORDER.index(file.kind) for file in files}
    in_order = tuple(tuple(sorted(part, key=lambda piece: rank[piece.path])) for part in parts)
    return Split(in_order, tuple(not_shown), named_tests)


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
    return sum(piece.tokens + _NUMBER_TOKENS * len(piece.rows) for piece in pieces)


def _tokens(line: str) -> int:
    return estimate_tokens(line) + _NUMBER_TOKENS
