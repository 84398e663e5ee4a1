"""Cutting a scope into parts that each fit one brief. Nothing that is to be judged is dropped."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from rebut.core.diffs import hunks
from rebut.core.scope import ScopeFile
from rebut.core.tokens import estimate_tokens

WHOLE_FILE_LINES = 600
"""A changed file that is longer is shown around its changes."""
CONTEXT_LINES = 60

_NUMBER_TOKENS = 3


@dataclass(frozen=True)
class Piece:
    path: str
    first: int
    lines: tuple[str, ...]
    is_diff: bool = False

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    @property
    def last(self) -> int:
        return self.first + len(self.lines) - 1


Part = tuple[Piece, ...]


@lru_cache(maxsize=8)
def split(files: tuple[ScopeFile, ...], room: int) -> list[Part]:
    parts: list[list[Piece]] = [[]]
    used = 0
    for file in files:
        pieces = [small for piece in _pieces(file) for small in _fitted(piece, room)]
        sizes = [sum(map(_tokens, piece.lines)) for piece in pieces]
        # A file that fits one part is never spread over two.
        groups = (
            [(pieces, sum(sizes))] if sum(sizes) <= room else zip(([p] for p in pieces), sizes, strict=True)
        )
        for group, size in groups:
            if parts[-1] and used + size > room:
                parts.append([])
                used = 0
            parts[-1] += group
            used += size
    return [tuple(part) for part in parts]


def around(file: ScopeFile, line: int, margin: int) -> Piece:
    first = max(1, line - margin)
    return Piece(file.path, first, _lines(file.text)[first - 1 : line + margin])


def _pieces(file: ScopeFile) -> Iterator[Piece]:
    lines = _lines(file.text)
    if file.diff and not file.is_new:
        yield Piece(file.path, 1, _lines(file.diff), is_diff=True)
    if file.deleted:
        return
    windows = _windows(file.diff) if file.diff and len(lines) > WHOLE_FILE_LINES else [(1, len(lines))]
    for first, last in windows:
        yield Piece(file.path, first, lines[first - 1 : last])


def _windows(diff: str) -> list[tuple[int, int]]:
    windows: list[tuple[int, int]] = []
    for hunk in hunks(diff):
        first, last = max(1, hunk.first - CONTEXT_LINES), hunk.first + hunk.count + CONTEXT_LINES
        if windows and first <= windows[-1][1] + 1:
            first = windows.pop()[0]
        windows.append((first, last))
    return windows


def _fitted(piece: Piece, room: int) -> Iterator[Piece]:
    start, used = 0, 0
    for index, line in enumerate(piece.lines):
        if used and used + _tokens(line) > room:
            yield Piece(piece.path, piece.first + start, piece.lines[start:index], piece.is_diff)
            start, used = index, 0
        used += _tokens(line)
    yield Piece(piece.path, piece.first + start, piece.lines[start:], piece.is_diff)


def _lines(text: str) -> tuple[str, ...]:
    return tuple(text.removesuffix("\n").split("\n"))


def _tokens(line: str) -> int:
    return estimate_tokens(line) + _NUMBER_TOKENS
