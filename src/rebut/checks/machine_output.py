"""Taking what a machine wrote out of a file that also holds code. Every line keeps its number."""

import re
from collections.abc import Iterator
from itertools import groupby

from rebut.core.diffs import Line, hunks, preamble
from rebut.core.scope import LEFT_OUT_LINE

_LEAST_DATA_CHARS = 2_000
_LEAST_DATA_LINES = 200
_KEPT_CHARS = 40
_KEPT_LINES = 5

# In a notebook as Jupyter saves it, with each key on a line of its own.
_OUTPUTS = re.compile(
    r'^(?P<open>(?P<indent>[ \t]+)"(?:outputs|attachments|widgets)": [\[{]\n)'
    r"(?P<body>(?:(?P=indent)[ \t].*\n)++)",
    re.MULTILINE,
)
_IN_NUMBERS = r"[0-9a-fA-Fx.,+ \\\[\]-]"
# Base 64, hexadecimal, or a list of numbers.
_DATA = re.compile(
    rf"(?<![\w+/=])[A-Za-z0-9+/=_-]{{{_LEAST_DATA_CHARS},}}+"
    rf"|(?<!{_IN_NUMBERS}){_IN_NUMBERS}{{{_LEAST_DATA_CHARS},}}+"
)
_DATA_LINE = re.compile(
    r"""\s*+(?:b?["']?(?:[A-Za-z0-9+/=]{60,}+|(?:\\x[0-9a-fA-F]{2})++)["']?[\s,+\\]*"""
    r"""|(?=.*\d)(?:0x[0-9a-fA-F]++|[\d\s.,;eE+()\[\]{}-])++)"""
)


def is_notebook(path: str) -> bool:
    return path.endswith(".ipynb")


def without_output(path: str, text: str) -> str:
    if is_notebook(path):
        text = _OUTPUTS.sub(
            lambda found: found["open"] + f"{LEFT_OUT_LINE}\n" * found["body"].count("\n"), text
        )
    lines = [
        line if len(line) < _LEAST_DATA_CHARS else _DATA.sub(_shortened, line) for line in text.split("\n")
    ]
    return "\n".join(_without_tables(lines) if len(lines) >= _LEAST_DATA_LINES else lines)


def without_left_out_lines(diff: str) -> str:
    """The diff of two such texts, without the rows that only say that a line was left out."""
    rows = preamble(diff)
    for hunk in hunks(diff):
        for is_left_out, group in groupby(hunk.lines(), key=lambda line: line.text == LEFT_OUT_LINE):
            lines = list(group)
            if not is_left_out and any(line.kind in ("added", "removed") for line in lines):
                rows += _hunk(lines, hunk.old_first, hunk.first)
    return "\n".join(rows) + "\n"


def _shortened(data: re.Match[str]) -> str:
    note = f"[{len(data[0]) - 2 * _KEPT_CHARS:,} characters of data left out]"
    return data[0][:_KEPT_CHARS] + note + data[0][-_KEPT_CHARS:]


def _without_tables(lines: list[str]) -> Iterator[str]:
    for is_data, group in groupby(lines, key=lambda line: bool(_DATA_LINE.fullmatch(line))):
        run = list(group)
        if is_data and len(run) >= _LEAST_DATA_LINES:
            run[_KEPT_LINES:-_KEPT_LINES] = [LEFT_OUT_LINE] * (len(run) - 2 * _KEPT_LINES)
        yield from run


def _hunk(lines: list[Line], old_first: int, first: int) -> list[str]:
    old, new = [line.old for line in lines if line.old], [line.new for line in lines if line.new]
    signs = {"added": "+", "removed": "-", "same": " ", "note": ""}
    header = f"@@ -{old[0] if old else old_first},{len(old)} +{new[0] if new else first},{len(new)} @@"
    return [header, *(signs[line.kind] + line.text for line in lines)]
