"""The sentences of an excerpt, from which a small model picks its evidence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rebut.formats.duel.excerpt import Excerpt, Passage

_LONGEST = 240
_SHORTEST_BYTES = 25
_FENCE = re.compile(r"\s*(```|~~~)")
_NOT_PROSE = re.compile(r"\s*($|#|\||<|!\[|\[[^\]]*\]:|[-=*_]{3,}\s*$|([-*+] )?\[[^\]]*\]\([^)]*\)\s*$)")
_ITEM = re.compile(r"\s*([-*+]|\d+[.)])\s+(\[[ xX]\]\s+)?")
_SENTENCE = re.compile(r"\S.*?(?:(?<!\b\w\.\w)(?<!\betc)[.!?](?=\s)|[。！？]|\Z)", re.DOTALL)
_NO_STATEMENT = re.compile(r"<|!\[|[:：]$|^[\w ]{1,40}: \[[^\]]*\]\([^)]*\)$")
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)


@dataclass(frozen=True)
class Sentence:
    line: int
    text: str
    """The document's own words, but for their spacing."""


def sentences(excerpt: Excerpt) -> list[Sentence]:
    """Those that state something, in order. Where there is no such prose, any line will do."""
    prose = [
        sentence
        for passage in excerpt.shown
        for line, paragraph in _paragraphs(passage)
        for match in _SENTENCE.finditer(paragraph)
        if _states_something(
            (sentence := _sentence(line + paragraph.count("\n", 0, match.start()), match[0])).text
        )
    ]
    return prose or [
        _sentence(number, line)
        for passage in excerpt.shown
        for number, line in enumerate(passage.lines, passage.first)
        if line.strip()
    ]


def _paragraphs(passage: Passage) -> Iterator[tuple[int, str]]:
    text = _COMMENT.sub(lambda comment: "<" + "\n<" * comment[0].count("\n"), passage.text)
    lines: list[str] = []
    in_fence = False
    for number, line in enumerate([*text.split("\n"), ""], passage.first):
        in_fence ^= (is_fence := bool(_FENCE.match(line)))
        is_prose = not (in_fence or is_fence or _NOT_PROSE.match(line))
        item = _ITEM.match(line)
        if lines and (item or not is_prose):
            yield number - len(lines), "\n".join(lines)
            lines = []
        if is_prose:
            lines.append(line[item.end() if item else 0 :])


def _states_something(text: str) -> bool:
    return len(text.encode()) >= _SHORTEST_BYTES and not _NO_STATEMENT.search(text)


def _sentence(line: int, text: str) -> Sentence:
    text = " ".join(text.split())
    if len(text) > _LONGEST:
        text = text[:_LONGEST].rpartition(" ")[0] or text[:_LONGEST]
    return Sentence(line, text)
