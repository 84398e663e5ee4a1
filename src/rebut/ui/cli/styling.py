"""Text wrapped and coloured for a terminal.

Only rebut's own lines start at the margin. What an agent wrote is indented, and stays so when it wraps.
"""

import os
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import TextIO

import click

from rebut.engine.format import tones
from rebut.text.quoting import printable

_WIDEST = 120
_COLOURS = {"good": "green", "bad": "red", "warn": "yellow", "info": "cyan"}
_OWN_WORDS = {
    "good": "(?<= )passed(?=[.,]|$)",
    "bad": "(?<= )failed(?=[.,]|$)",
    "warn": "^Caution|^Interrupted",
}
_LABEL = re.compile(r"[^:\n]{1,60}(?::(?= |$)|$)")
_MARGIN = re.compile(r" *(?:[-+?*✓|] )?")
_ASIDE = re.compile(r" +[✓|] ")
# A command stays in one piece, so that it can be copied. Chinese and Japanese can break anywhere.
_WIDE = r"\u2e80-\u9fff\uf900-\ufaff\uff00-\uff60"
_PIECE = re.compile(rf" *(?:`rebut [^`]*`\S*|bash \S+|[{_WIDE}][，。、；：！？）]?|[^ {_WIDE}]+)")


def styled(text: str, terminal: TextIO) -> str:
    width = min(os.get_terminal_size(terminal.fileno()).columns or 80, _WIDEST)
    lines = ("\n".join(_wrapped(line, width)) for line in printable(text).expandtabs(4).split("\n"))
    return "\n".join(lines if os.environ.get("NO_COLOR") else map(_coloured, lines))


def _wrapped(line: str, width: int) -> Iterator[str]:
    margin = _match(_MARGIN, line)
    hanging = margin if margin.endswith("| ") else " " * (len(margin) or 2)
    row, used = margin, len(margin)
    for index, piece in enumerate(_PIECE.findall(line, len(margin))):
        if index and used + _width(piece) > width:
            yield row
            row, used, piece = hanging, len(hanging), piece.lstrip(" ")
        row, used = row + piece, used + _width(piece)
    yield row


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _coloured(line: str) -> str:
    if _ASIDE.match(line):
        return click.style(line, dim=True)
    if not line or line.startswith((" ", "- ")):
        return line
    label = _match(_LABEL, line)
    bold = click.style(_with_keywords(label), bold=True) if label else ""
    return bold + _with_keywords(line.removeprefix(label))


@cache
def _keywords() -> re.Pattern[str]:
    """Only words in capitals are coloured: the others are everyday words too."""
    groups = []
    for tone, colour in _COLOURS.items():
        words = [word for word, its in tones().items() if its == tone and word.isupper()]
        groups.append(rf"\b(?P<{colour}>{'|'.join([*words, _OWN_WORDS.get(tone, '(?!)')])})\b")
    return re.compile("|".join(groups))


def _with_keywords(text: str) -> str:
    return _keywords().sub(
        lambda word: click.style(word[0], fg=word.lastgroup, reset=False) + "\x1b[39m", text
    )


def _match(pattern: re.Pattern[str], line: str) -> str:
    return found[0] if (found := pattern.match(line)) else ""
