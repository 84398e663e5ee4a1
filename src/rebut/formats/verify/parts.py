"""Choosing what to show of a scope, and cutting it into parts that each fit one brief.

Source comes first, then tests, then docs. Only tests and fixtures can be dropped: they never cost a part of
their own, so those that have no room beside the rest are only named.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath

from rebut.core.scope import ScopeFile
from rebut.formats.verify.added_tests import named_only
from rebut.formats.verify.excerpts import Piece, pieces_of
from rebut.text.quoting import estimate_tokens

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
