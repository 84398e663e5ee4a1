"""The verdict that a round file states.

A keyword in passing is no verdict: "I cannot ACCEPT this" accepts nothing. Only a statement counts, and
statements that disagree leave the round without one.
"""

import re
from collections.abc import Iterator

from rebut.text.decoding import json_object

_KEYWORD = r"((?:TRIVIAL|CONDITIONAL)\\?[_ -]ACCEPT|ACCEPT|REJECT|REGRESS)(?:ED)?"
# What follows must not carry the sentence on, as in "ACCEPT with conditions" or "ACCEPT | REJECT".
_THEN = r"[*_`]*(?= *(?:$|[:.!(—–]|- |[^\x00-\x7f\w]))"
_LABEL = (
    r"(?:^[#*_+\- \d.)]{0,20}|[.!] +[*_]{0,3})(?:(?:final|my|overall|adversarial|round \d+) )?"
    r"verdict[^\w?]{1,20}?[*_`]{0,3}"
)

_FENCE = re.compile(r"^ {0,3}(`{3,}|~{3,})[^\n]*\n(.*?)(?:^ {0,3}\1[`~]* *$|\Z)", re.MULTILINE | re.DOTALL)
_QUOTED = re.compile(r"^(?: {0,3}>| {4}|\t).*", re.MULTILINE)
_RECALLED = re.compile(
    r"\b(?:said|was|my (?:earlier|previous|last)) \*\*(?:REJECT|REGRESS)\*\*", re.IGNORECASE
)
_STATEMENTS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"(?i){_LABEL}{_KEYWORD}{_THEN}",
        rf"(?i)(?:^#* *|[.!] +)\*\*{_KEYWORD}[:.!]?\*\*{_THEN}",
        rf"(?i)^ *\*\*{_KEYWORD}:",
        rf"^#* *{_KEYWORD}(?: *$|:)",
        # A refusal counts within a sentence too. An acceptance never does.
        rf"(?i){_LABEL}(REJECT|REGRESS)",
        r"\*\*(REJECT|REGRESS)\b",
    )
]


def stated_verdict(text: str) -> str | None:
    prose = _RECALLED.sub("", _QUOTED.sub("", _FENCE.sub("", text)))
    words = [*_in_json(text), *(word for pattern in _STATEMENTS for word in pattern.findall(prose))]
    stated = set(map(_spelled, words))
    return stated.pop() if len(stated) == 1 else None


def _in_json(text: str) -> Iterator[str | None]:
    for block in (text, *(body for _, body in _FENCE.findall(text))):
        if block.lstrip().startswith("{") and "verdict" in (data := json_object(block.encode()) or {}):
            word = re.fullmatch(_KEYWORD, str(data["verdict"]).strip(), re.IGNORECASE)
            yield word and word[1]


def _spelled(word: str | None) -> str | None:
    return word and re.sub(r"\\?[_ -]", "_", word.upper())
