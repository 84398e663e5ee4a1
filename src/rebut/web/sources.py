"""The frozen text behind a debate: quotes in their surroundings, and what changed between two trees."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from rebut.core.debate import Debate
from rebut.core.evidence import Quote
from rebut.errors import RebutError
from rebut.store.protocols import TreeStore
from rebut.text.decoding import as_text
from rebut.web.diffs import by_file

_SURROUNDING_CHARS = 120


@dataclass(frozen=True)
class Line:
    number: int
    before: str
    quoted: str = ""
    after: str = ""


class Sources:
    def __init__(self, trees: TreeStore) -> None:
        self._trees = trees
        self._read = cache(self._from_tree)
        self.diffs = cache(self._diffs)

    def excerpt(self, debate: Debate, quote: Quote, margin: int) -> list[Line]:
        """The quote with `margin` lines on either side; alone, where its file can no longer be read."""
        found = (_excerpt(text, quote, margin) for text in self._texts(debate, quote.path))
        alone = [Line(number, "", line) for number, line in enumerate(quote.text.split("\n"), quote.line)]
        return next(filter(None, found), alone)

    def _texts(self, debate: Debate, path: str) -> Iterator[str]:
        yield debate.frozen.get(path, "")
        yield from (self._read(tree, path) for tree in (debate.tree, debate.base) if tree)

    def _from_tree(self, tree: str, path: str) -> str:
        with suppress(RebutError):
            return as_text(self._trees.get(tree).read(tree, path) or b"", path)
        return ""

    def _diffs(self, old: str, new: str) -> list[tuple[str, str]] | None:
        """Each changed path with its diff; None where a tree can no longer be read."""
        with suppress(RebutError):
            self._trees.get(old)
            return by_file(self._trees.get(new).diff(old, new))
        return None


def _excerpt(text: str, quote: Quote, margin: int) -> list[Line]:
    text = unicodedata.normalize("NFC", text)
    lines = text.split("\n")
    start = sum(len(line) + 1 for line in lines[: quote.line - 1])
    # Spacing is ignored, as it was when the quote was checked.
    letters = "".join(unicodedata.normalize("NFC", quote.text).split())
    match = re.compile(r"\s*".join(map(re.escape, letters))).search(text, start)
    if not match or text.count("\n", 0, match.start()) != quote.line - 1:
        return []
    first, last = max(1, quote.line - margin), quote.line + match[0].count("\n") + margin
    offset = sum(len(line) + 1 for line in lines[: first - 1])
    shown = []
    for number, line in enumerate(lines[first - 1 : last], first):
        begin, end = (max(0, position - offset) for position in match.span())
        shown.append(_shortened(number, line[:begin], line[begin:end], line[end:]))
        offset += len(line) + 1
    written = [index for index, line in enumerate(shown) if (line.before + line.quoted + line.after).strip()]
    return shown[written[0] : written[-1] + 1]


def _shortened(number: int, before: str, quoted: str, after: str) -> Line:
    if not quoted:
        before, after = "", before + after
    if len(before) > _SURROUNDING_CHARS:
        before = f"…{before[-_SURROUNDING_CHARS:]}"
    if len(after) > _SURROUNDING_CHARS:
        after = f"{after[:_SURROUNDING_CHARS]}…"
    return Line(number, before, quoted, after)
