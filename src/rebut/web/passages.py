"""A document cut into passages, so that each note can stand beside the lines that it is about."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

_CONTEXT_LINES = 3
_SHORTEST_FOLD = 8


class Note(Protocol):
    @property
    def lines(self) -> tuple[int, int] | None:
        """The first and the last."""


@dataclass(frozen=True)
class Passage:
    lines: list[tuple[int, str, bool]]
    """Each with its number, and whether a note is about it."""
    notes: list[Note]
    is_folded: bool = False


def passages(text: str, notes: Sequence[Note]) -> Iterator[Passage]:
    """A passage starts where a note does. A long stretch that is far from every note is folded."""
    texts = text.removesuffix("\n").split("\n")
    marked = {number for note in notes if note.lines for number in range(note.lines[0], note.lines[1] + 1)}
    lines = [(number, line.removesuffix("\r"), number in marked) for number, line in enumerate(texts, 1)]
    starts = sorted({1, *(note.lines[0] for note in notes if note.lines)})
    for start, stop in zip(starts, [*starts[1:], len(lines) + 1], strict=True):
        own = [note for note in notes if note.lines and note.lines[0] == start]
        stretch = lines[start - 1 : stop - 1]
        head = max((number for number in marked if start <= number < stop), default=0) - start + 1
        head = max(head, 0) + _CONTEXT_LINES
        tail = len(stretch) - (_CONTEXT_LINES if stop <= len(lines) else 0)
        if tail - head < _SHORTEST_FOLD:
            yield Passage(stretch, own)
        else:
            yield Passage(stretch[:head], own)
            yield Passage(stretch[head:tail], [], is_folded=True)
            if stretch[tail:]:
                yield Passage(stretch[tail:], [])
