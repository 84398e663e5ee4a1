"""From what an agent sent to a turn, or to the reasons why it is none."""

import json
import re
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any

from pydantic import ValidationError

from rebut.core import prose
from rebut.core.events import Turn
from rebut.core.quoting import one_line
from rebut.core.validation import explain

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
        faults = explain(error, _WORDING)[:_MOST_REASONS]
        reasons = (one_line(f"{fault.json_path or 'The turn'}: {fault.problem}.")[:300] for fault in faults)
        raise Refusal(*reasons) from None
    if around.strip() != prose.TURN and (said := prose.contradiction(around, turn)):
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
    found = list(_objects(text))
    objects = [data for data, _ in found]
    if objects == [{}] and text.strip().strip("`").removeprefix("json").strip().replace(" ", "") == "{}":
        return {}, prose.TURN
    # Prose can hold other objects, and a stray `{}` in an apology is not a review.
    turns = [data for data in objects if data.keys() & kind.model_fields.keys()] or list(
        filter(None, objects)
    )
    if not turns:
        raise Refusal("The answer holds no JSON object. Answer with one object that fits the schema.")
    if any(turn != turns[0] for turn in turns):
        raise Refusal("The answer holds several different JSON objects. Send exactly one.")
    for data, place in reversed(found):
        text = text[: place.start] + (prose.TURN if data == turns[0] else " ") + text[place.stop :]
    return turns[0], text


def _objects(text: str) -> Iterator[tuple[dict[str, Any], slice]]:
    position = 0
    for _ in range(_MOST_ATTEMPTS):
        if not (start := _OBJECT_START.search(text, position)):
            return
        try:
            data, position = _DECODER.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            # Reading on would take a piece of a broken turn for the whole.
            raise Refusal(
                f"The JSON is broken at line {error.lineno}, column {error.colno}: {error.msg}."
            ) from None
        except (RecursionError, ValueError):
            raise Refusal("The JSON is nested too deeply, or holds an enormous number.") from None
        yield data, slice(start.start(), position)
    raise Refusal("The answer holds many JSON objects. Send exactly one.")
