import json

import jsonschema

from rebut.agents.cli.schemas import from_strict, strict
from rebut.core.answers import parse
from rebut.core.events import Turn
from rebut.core.evidence import Finding
from rebut.formats.duel.turns import DuelTurn


class Review(Turn):
    findings: tuple[Finding, ...] = ()
    title: str = ""
    default: bool = False


def nodes(schema):
    yield schema
    inner = [
        *schema.get("properties", {}).values(),
        *schema.get("$defs", {}).values(),
        *schema.get("anyOf", ()),
    ]
    for each in [*inner, *([schema["items"]] if "items" in schema else [])]:
        yield from nodes(each)


def test_a_strict_schema_has_only_closed_objects_and_plain_unions():
    for node in [*nodes(strict(Review.model_json_schema())), *nodes(strict(DuelTurn.model_json_schema()))]:
        assert not node.keys() & {"oneOf", "allOf", "discriminator", "default"}
        assert "$ref" not in node or len(node) == 1
        if node.get("type") == "object":
            assert node["additionalProperties"] is False
            assert node["required"] == list(node["properties"])


def test_an_answer_in_the_strict_shape_is_the_turn_that_was_meant():
    files = {"entries": [{"key": "entries", "value": "assert 0"}]}
    finding = {
        "claim": "Wrong.",
        "severity": "major",
        "accused": {"kind": "quote", "path": "a.py", "line": None, "text": "x"},
        "violates": None,
        "evidence": [
            {"kind": "run", "command": "python entries", "files": files, "shows": None, "breaks": None}
        ],
        "fix": None,
    }
    answer = {"findings": [finding], "title": None, "default": True}
    jsonschema.validate(answer, strict(Review.model_json_schema()))
    turn = parse(from_strict(json.dumps(answer)), Review)
    assert turn.findings[0].evidence[0].files == {"entries": "assert 0"}
    assert (turn.title, turn.default) == ("", True)
