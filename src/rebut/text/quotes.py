"""Finding a quote in a text. Spacing and the shape of quotation marks are ignored, and nothing else is."""

import unicodedata
from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate

STRAIGHT_MARKS = str.maketrans("\u2018\u2019\u201a\u201b\u201c\u201d\u201e\u201f", "''''" + '""""')


def locate(quote: str, text: str, near: int) -> int | None:
    """The line on which the quote starts; of several, the closest to `near`."""
    joined, starts = _index(text)
    wanted = _squeezed(quote)
    middle = starts[min(max(near, 1), len(starts)) - 1]
    offsets = (joined.find(wanted, middle), joined.rfind(wanted, 0, middle + len(wanted)))
    lines = [bisect_right(starts, offset) for offset in offsets if offset >= 0]
    return min(lines, key=lambda line: abs(line - near)) if wanted and lines else None


def nearest_line(quote: str, text: str, near: int) -> tuple[int, str]:
    """The real line that is most like the quote."""
    wanted = _squeezed(quote)[:120].casefold()
    pieces = {wanted[start : start + 3] for start in range(0, max(len(wanted) - 2, 1), 2)}

    def likeness(numbered: tuple[int, str]) -> tuple[int, bool, int]:
        number, line = numbered
        squeezed = "".join(line.split()).casefold()
        return sum(piece in squeezed for piece in pieces), bool(squeezed), -abs(number - near)

    return max(enumerate(text.split("\n"), 1), key=likeness)


@lru_cache(maxsize=16)
def _index(text: str) -> tuple[str, list[int]]:
    lines = [_squeezed(line) for line in text.split("\n")]
    return "".join(lines), [0, *accumulate(map(len, lines[:-1]))]


def _squeezed(text: str) -> str:
    return "".join(unicodedata.normalize("NFC", text).translate(STRAIGHT_MARKS).split())
