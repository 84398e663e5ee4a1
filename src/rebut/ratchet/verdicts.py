"""The verdict that a round file states.

A keyword in passing is no verdict: "I cannot ACCEPT this" accepts nothing. Only a statement counts, and
statements that disagree leave the round without one.
"""

import re
from collections.abc import Iterator

from rebut.subjects.text import json_object

_KEYWORD = r"((?:TRIVIAL|CONDITIONAL)\\?[_ -]ACCEPT|ACCEPT|REJECT|REGRESS)(?:ED)?"
# What follows must not carry the sentence on, as in "ACCEPT with conditions" or "ACCEPT | REJECT".
_THEN = r"[*_`]*(?= *(?:$|[:.!(—–]|- |[^\x00-\x7f\w]))"
_LEAD = r"(?:^[#*_+\- \d.)]*|[.!] +[*_]*)"

_FENCE = re.compile(r"^ {0,3}(`{3,}|~{3,})[^\n]*\n(.*?)(?:^ {0,3}\1[`~]* *$|\Z)", re.MULTILINE | re.DOTALL)
_QUOTED = re.compile(r"^(?: {0,3}>| {4}|\t).*|<!--(?s:.*?)-->", re.MULTILINE)
_LABELLED = re.compile(
    rf"{_LEAD}(?:(?:final|my|overall|adversarial|round \d+) )?verdict[^\w?]+?[*_`]*{_KEYWORD}{_THEN}",
    re.MULTILINE | re.IGNORECASE,
)
_BOLD = re.compile(rf"(?:^#* *|[.!] +)\*\*{_KEYWORD}[:.!]?\*\*{_THEN}", re.MULTILINE | re.IGNORECASE)
_BOLD_LABEL = re.compile(rf"^ *\*\*{_KEYWORD}:", re.MULTILINE | re.IGNORECASE)
_ALONE = re.compile(rf"^#* *{_KEYWORD}(?: *$|:)", re.MULTILINE)
_REFUSAL = re.compile(r"\*\*(REJECT|REGRESS)\*\*")


def stated_verdict(text: str) -> str | None:
    prose = _QUOTED.sub("", _FENCE.sub("", text))
    words = [word for pattern in (_LABELLED, _BOLD, _BOLD_LABEL, _ALONE) for word in pattern.findall(prose)]
    # A bold refusal within a sentence counts where nothing else does. An acceptance never would.
    stated = {_spelled(word) for word in [*_in_json(text), *words] or _REFUSAL.findall(prose)}
    return stated.pop() if len(stated) == 1 else None


def _in_json(text: str) -> Iterator[str | None]:
    for block in (text, *(body for _, body in _FENCE.findall(text))):
        if block.lstrip().startswith("{") and "verdict" in (data := json_object(block.encode()) or {}):
            word = re.fullmatch(_KEYWORD, str(data["verdict"]).strip(), re.IGNORECASE)
            yield word and word[1]


def _spelled(word: str | None) -> str | None:
    return word and re.sub(r"\\?[_ -]", "_", word.upper())
