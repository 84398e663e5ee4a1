"""The function around a line, in any language, and how to follow it through edits."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher, get_close_matches
from itertools import accumulate

from rebut.text.editing import Splice

LONGEST_FUNCTION = 150
"""Lines. Of a longer one, only those near the line count."""
_MARGIN_LINES = 12

_DEFINITION = re.compile(
    r"\s*(?:[\w.$]+\s+)*(?:def|function\*?|func|fn|sub|class|impl|struct|interface)\b"
    r"|\s*(?!(?:\} *)?(?:if|for|while|switch|catch|else|do|try|match)\b)[\w$].*\).*(?:\{|=>)\s*$"
)
_CLOSER = re.compile(r"\s*(?:[)\]}]|end\b)")
_IMPORT = re.compile(r"\s*(?:import|from|use|require|#include)\b|.*= require\(")

Span = tuple[int, int]
"""The first and last line, counted from 1."""


def enclosing(lines: Sequence[str], number: int) -> Span:
    """The function around a line, told by indentation. With none, or a long one, the lines near it."""
    if opener := opener_of(lines, number):
        depth, last = indent(lines[opener - 1]), opener
        for place, line in enumerate(lines[opener : opener + LONGEST_FUNCTION], opener + 1):
            if line.strip() and indent(line) <= depth and not _CLOSER.match(line):
                return opener, max(last, number)
            last = place if line.strip() else last
        if opener + LONGEST_FUNCTION >= len(lines):
            return opener, max(last, number)
    return max(1, number - _MARGIN_LINES), min(len(lines), number + _MARGIN_LINES)


def opener_of(lines: Sequence[str], number: int) -> int | None:
    depth = 1_000
    for place in range(min(number, len(lines)), 0, -1):
        line = lines[place - 1]
        if line.strip() and indent(line) < depth and not _CLOSER.match(line):
            if _DEFINITION.match(line[:300]):
                return place
            if not (depth := indent(line)):
                break
    return None


def indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def block_at(text: str, number: int) -> str:
    lines = text.rstrip().split("\n")
    first, last = enclosing(lines, min(number, len(lines)))
    return "\n".join(lines[first - 1 : last])


def holds_block(text: str, block: str) -> bool:
    """Whether the text has this block as it is: a function that goes on further is another."""
    at = f"\n{text}\n".find(f"\n{block}\n")
    is_function = at >= 0 and _DEFINITION.match(block[:300].partition("\n")[0])
    return block_at(text, text.count("\n", 0, at) + 1) == block if is_function else at >= 0


def find_line(text: str, block: str, line: str) -> int | None:
    """Where a line of an old block is now: in the function of that name, or else wherever one is like it."""
    lines = [each.strip() for each in text.split("\n")]
    header, wanted = block.partition("\n")[0], line.strip().partition("\n")[0]
    if (at := text.find(block)) >= 0:
        header_at = text.count("\n", 0, at) + 1
    else:
        is_named = _DEFINITION.match(header[:300]) and header.strip() in lines
        header_at = lines.index(header.strip()) + 1 if is_named else 0
    first, last = (header_at, header_at + block.count("\n")) if header_at else (1, len(lines))
    if at < 0 and header_at:
        last = enclosing(text.split("\n"), header_at)[1]
    near = lines[first - 1 : last]
    alike = [wanted] if wanted in near else get_close_matches(wanted[:300], near, 1)
    return first + near.index(alike[0]) if alike else header_at or None


def undoing(then: str, now: str, number: int) -> list[tuple[Splice, ...]]:
    """Ways to take back the edits since `then`: those of the function at line `number` now, and then all.

    Names, signatures, imports and new top-level statements stay as they are now. So a run that passes only
    because it no longer reaches the code goes on passing.
    """
    old, new = (re.findall(r".*\n|.+", side) for side in (then, now))
    starts = [0, *accumulate(map(len, new))]
    first, last = enclosing(now.split("\n"), min(number, len(new) or 1))
    near: list[Splice] = []
    every: list[Splice] = []
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        edited, is_near = new[new_start:new_end], new_start <= last and first <= new_end + 1
        is_top_level = tag == "insert" and any(line.strip() and not indent(line) for line in edited)
        if is_top_level and edited[-1].startswith("@"):  # A decorator belongs to the function below it.
            new_start, edited, is_top_level = new_end - 1, edited[-1:], False
        if tag != "equal" and not is_top_level:
            restored = "".join(_restored(old[start:end], edited))
            splices = [Splice(starts[new_start], starts[new_end], restored)] * (restored != "".join(edited))
            every += splices
            near += splices * is_near
    return list(dict.fromkeys(tuple(splices) for splices in (near, every) if splices))


def _restored(old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    headers = [line for line in new if _DEFINITION.match(line[:300])]
    yield from (line for line in new if _IMPORT.match(line[:300]) and line not in old)
    # Of functions that were added before it, only the last line that opens one is its own.
    headers = headers[-sum(bool(_DEFINITION.match(line[:300])) for line in old) :]
    for line in old:
        if not _DEFINITION.match(line[:300]):
            yield line
        elif headers:
            yield headers.pop(0)
        else:
            return  # A function that was deleted stays deleted.
