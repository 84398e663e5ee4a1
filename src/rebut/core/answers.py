"""From what an agent sent to a turn, or to the reasons why it is none.

Only plain contradictions count: a wrongly refused answer costs its seat a try.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from hashlib import sha256
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ValidationError

from rebut.core.events import Turn
from rebut.core.model import explain
from rebut.text.quoting import one_line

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
_COULD_NOT_READ = re.compile(
    r"""
      \b(cannot|(could|can|did|have)\snot|(could|ca|did|have)n['’]t|(unable|(not|\w+n['’]t)\sable|failed)\sto)
      \s (\w+ly\s)? (read|open|access|review|load|view|see|inspect)(ed|n)?
      \s ((the|this|these|your|any|all|of|changed|source)\s)+ (diff|code|change|file|patch|source)(e?s)?
      (\s*([^\w\s'’]|$) | \s(so|because|and|as|since|at\sall|due|in\sfull|you)\b)
    | \b(diff|code|change|files?|patch)\s ((could\snot|couldn['’]t|cannot)\sbe\s(read|opened)|was\snot\sshown)
    | \bI\s (have\s)? (read|reviewed)\s (nothing|none\sof)\b(?!\s(that|which))
    """,
    re.IGNORECASE | re.VERBOSE,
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
            if getattr(turn, "unread", None) == () and _COULD_NOT_READ.search(sentence):
                return "that you could not read the code, and the JSON has nothing under `unread`"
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


MAX_ANSWER_CHARS = 1_000_000

Answer = str | Mapping[str, Any]

_OBJECT_START = re.compile(r'\{\s*["}]')
_REASONING_START = re.compile(r"\s*(<(think|thinking|thought|reasoning)>|\[THINK\])")
# In backticks, the tag is being spoken of.
_REASONING_END = re.compile(r"(?<!`)</(think|thinking|thought|reasoning)>|\[/THINK\]")
_DECODER = json.JSONDecoder(strict=False)
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_MOST_ATTEMPTS = 100
_MOST_REASONS = 20
_WORDING = {
    "extra_forbidden": "there is no such field",
    "missing": "this field is required",
    "string_too_short": "this must not be blank",
}


class Refusal(Exception):
    def __init__(self, *reasons: str) -> None:
        super().__init__(*reasons)
        self.reasons = reasons


def digest(answer: Answer) -> str:
    text = answer.strip() if isinstance(answer, str) else json.dumps(answer, sort_keys=True)
    return sha256(text.encode(errors="replace")).hexdigest()[:16]


def parse(answer: Answer, kind: type[Turn]) -> Turn:
    """The turn in an answer, which may stand inside prose or a Markdown fence."""
    text = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
    if len(text) > MAX_ANSWER_CHARS:
        raise Refusal(f"The answer is over {MAX_ANSWER_CHARS:,} characters. Send a shorter one.")
    data, around = _the_object(without_reasoning(text), kind)
    try:
        # Half a surrogate pair is valid JSON, but cannot be stored or printed.
        turn = kind.model_validate_json(_SURROGATE.sub("\ufffd", json.dumps(data, ensure_ascii=False)))
    except ValidationError as error:
        problems = explain(error, _WORDING)[:_MOST_REASONS]
        reasons = (one_line(f"{one.json_path or 'The turn'}: {one.problem}.")[:300] for one in problems)
        raise Refusal(*reasons) from None
    if around.strip() != TURN and (said := contradiction(around, turn)):
        raise Refusal(
            f"The text around the JSON contradicts it: it says {said}. "
            "Send only the JSON object, with what you really mean."
        )
    return turn


def without_reasoning(text: str) -> str:
    """What follows a model's reasoning. Many chat templates leave out the tag that opens it."""
    answer = position = attempts = 0
    for end in _REASONING_END.finditer(text):
        # A tag inside a JSON string is the turn's own text, as in a review of code that handles such tags.
        while attempts < _MOST_ATTEMPTS and (start := _OBJECT_START.search(text, position, end.start())):
            try:
                position = _DECODER.raw_decode(text, start.start())[1]
            except (RecursionError, ValueError):
                position, attempts = start.end(), attempts + 1
        if position <= end.start():
            answer = position = end.end()
    return text[answer:]


def _the_object(text: str, kind: type[Turn]) -> tuple[dict[str, Any], str]:
    """The turn's data, and the prose around it."""
    if _REASONING_START.match(text):
        raise Refusal("The answer ends inside its reasoning. Close that, then send the JSON object.")
    found = list(_objects(text, kind))
    objects = [data for data, _ in found]
    if objects == [{}] and text.strip().strip("`").removeprefix("json").strip().replace(" ", "") == "{}":
        return {}, TURN
    # Prose can hold other objects, and a stray `{}` in an apology is not a review.
    turns = [data for data in objects if data.keys() & kind.model_fields.keys()] or list(
        filter(None, objects)
    )
    if not turns:
        raise Refusal("The answer holds no JSON object. Answer with one object that fits the schema.")
    if any(turn != turns[0] for turn in turns):
        raise Refusal("The answer holds several different JSON objects. Send exactly one.")
    for data, place in reversed(found):
        text = text[: place.start] + (TURN if data == turns[0] else " ") + text[place.stop :]
    return turns[0], text


def _objects(text: str, kind: type[Turn]) -> Iterator[tuple[dict[str, Any], slice]]:
    position = 0
    for _ in range(_MOST_ATTEMPTS):
        if not (start := _OBJECT_START.search(text, position)):
            return
        try:
            data, position = _DECODER.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            code, tick, _ = text[start.start() :].partition("`")
            is_quoted = tick and "`" in text[: start.start()]
            if is_quoted and not any(f'"{name}"' in code for name in kind.model_fields):
                position = start.start() + len(code)
                continue
            # Reading on would take a piece of a broken turn for the whole.
            raise Refusal(
                f"The JSON is broken at line {error.lineno}, column {error.colno}: {error.msg}."
            ) from None
        except (RecursionError, ValueError):
            raise Refusal("The JSON is nested too deeply, or holds an enormous number.") from None
        yield data, slice(start.start(), position)
    raise Refusal("The answer holds many JSON objects. Send exactly one.")
