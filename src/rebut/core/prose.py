"""Whether the prose around a turn's JSON says something else than the JSON does.

Only plain contradictions count: a wrongly refused answer costs its seat a try.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

TURN = "\ufffc"
"""Stands in the prose where the JSON was."""

_DECIDING_FIELDS = ("verdict", "decision", "stance", "ruling")
_LONGEST_SENTENCE = 1000
_QUOTED = re.compile(rf"```[^`{TURN}]*```|^[ \t]*>[^\n{TURN}]*$", re.MULTILINE)
_FENCED_TURN = re.compile(rf"```\w{{0,8}}\s*{TURN}\s*```|`{TURN}`")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s|\n")
_NOT = r"(\b(not|no|never|cannot|nor|nothing|none|without)\b|n['’]t\b)"
_DOUBT = re.compile(
    rf"{_NOT}|\b(if|unless|whether|would|could|might|than|from|was|were|earlier|previous|last|initially)\b",
    re.IGNORECASE,
)
_SEND = r"(send|sent|say|answer|reply|respond|return|submit|give|write|output)"
_DISOWNED = re.compile(
    rf"""
      \b(would|could|I['’]d)\b .* {TURN} \W* (only\s)? (if|but|once|when|had|were)\b
    | \b(if|had|were)\b .* \b(would|could|I['’]d)\s (\w+\s)? {_SEND} [^,;]{{0,20}} {TURN}
    | {_NOT} \s (\w+\s)? {_SEND} \W* {TURN}
    | {TURN} \W* (would\sbe|is)\s (wrong|false|premature|not\smy)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LABEL = rf"(^|: |\b(?i:so|({'|'.join(_DECIDING_FIELDS)}|answer) is) )"
_IT = "(it|this( change| code)?)"
# WORD stands for any of a field's options, in capitals.
_DECLARATIONS = (
    rf"(?ai){_LABEL}[\W_]{{0,8}}WORD[\W_]{{0,8}}$",
    # In capitals or bold it may be followed by reasons, but not by the other options.
    rf"({_LABEL}|, |\*\*)\W{{0,8}}WORD(?![\w/|]|\W* or |, [A-Z]{{4}})",
    rf"(?ai)\bI ((must|have to|will|still|therefore) )?WORD( {_IT})?\W{{0,8}}$",
)
_REFUSAL = rf"(?ai)\bI (cannot|can['’]t|do not|don['’]t|will not|won['’]t) WORD {_IT}( yet)?\W{{0,8}}$"
_FOUND_A_BUG = re.compile(
    r"\b(I|we) (have |did )?(found|find|see|reproduced) (an?|one|two|three|several|[1-9]\d*) "
    r"((real|serious|critical|major|clear) )?(bug|fault|defect|regression|vulnerabilit)",
    re.IGNORECASE,
)


def contradiction(prose: str, turn: BaseModel) -> str | None:
    """What the prose says against the turn, if anything."""
    text = _QUOTED.sub("", _FENCED_TURN.sub(TURN, prose))
    sentences = [each.strip()[-_LONGEST_SENTENCE:] for each in _SENTENCE_BREAK.split(text) if each.strip()]
    if any(TURN in sentence and _DISOWNED.search(sentence) for sentence in sentences):
        return "that the JSON is not your answer"
    chosen: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for options, value in _decisions(turn):
        chosen[options].add(value)
    for options, values in chosen.items():
        if said := _last_word(sentences, options, values):
            return said
    if not chosen and getattr(turn, "findings", None) == ():
        for sentence in sentences:
            if _FOUND_A_BUG.search(sentence) and not re.search(r"\b(but|fix\w*|if|whether)\b", sentence):
                return "that you found a fault, and the JSON has no finding"
    return None


def _decisions(part: object) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each choice that a turn makes among fixed words: the words, and the one that it chose."""
    if isinstance(part, tuple):
        for each in part:
            yield from _decisions(each)
    elif isinstance(part, BaseModel):
        for name, field in type(part).model_fields.items():
            value = getattr(part, name)
            if name not in _DECIDING_FIELDS:
                yield from _decisions(value)
            elif isinstance(value, Enum):
                yield tuple(option.value for option in type(value)), value.value
            elif get_origin(field.annotation) is Literal:
                yield get_args(field.annotation), value


def _last_word(sentences: Sequence[str], options: Sequence[str], chosen: set[str]) -> str | None:
    """The decision that the prose ends on, unless it is a chosen one. A writer may change its mind."""
    word = f"(?P<word>{'|'.join(option.upper().replace('_', '[_ ]') for option in options)})"
    declarations = [re.compile(pattern.replace("WORD", word)) for pattern in _DECLARATIONS]
    refusal = re.compile(_REFUSAL.replace("WORD", word))
    for sentence in reversed(sentences):
        if not re.search(word, sentence, re.IGNORECASE):
            continue
        if (found := refusal.search(sentence)) and {_spelt(found, options)} == chosen:
            return f"that you do not {found['word'].lower()} it"
        clause = re.split(r";|, (?=so\b|but\b)", sentence)[-1]
        found_all = (found for pattern in declarations for found in pattern.finditer(clause))
        if said := {_spelt(found, options) for found in found_all if _is_meant(found)}:
            return None if said & chosen else min(said)
    return None


def _is_meant(found: re.Match[str]) -> bool:
    """Not denied, not recalled from an earlier turn, and under no condition."""
    before, after = found.string[: found.start("word")], found.string[found.end("word") :]
    return not (_DOUBT.search(before) or re.match(r"\W*(only|if|unless|would|is|was)\b|.*\?$", after))


def _spelt(found: re.Match[str], options: Sequence[str]) -> str:
    return next(option for option in options if option.lower() == found["word"].lower().replace(" ", "_"))
