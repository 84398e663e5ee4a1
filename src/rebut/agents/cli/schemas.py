"""A turn's schema, in the subsets of JSON Schema that structured output takes."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from rebut.core.answers import without_reasoning

Schema = Mapping[str, Any]

_MAPS = ("properties", "$defs")
_LISTS = ("anyOf", "oneOf", "allOf")
_SINGLES = ("items", "additionalProperties")
_NOT_STRICT = ("default", "title", "minLength", "maxLength")


def portable(schema: Schema) -> Schema:
    """The same turns, without OpenAPI's way of writing a union."""
    return _rewritten(schema, _portable)


def strict(schema: Schema) -> Schema:
    """For OpenAI's strict mode. Read the answer with `from_strict`."""
    return _rewritten(portable(schema), _strict)


def from_strict(answer: str) -> str:
    """Turns entries back into maps. A null needs no care: a turn takes it for a field left out."""
    try:
        return json.dumps(json.loads(without_reasoning(answer), object_hook=_as_map), ensure_ascii=False)
    except (ValueError, TypeError, KeyError, RecursionError):
        return answer


def _rewritten(schema: Schema, rewrite: Callable[[dict[str, Any]], Schema]) -> Schema:
    node = dict(schema)
    for keyword, inner in schema.items():
        if keyword in _MAPS:
            node[keyword] = {name: _rewritten(each, rewrite) for name, each in inner.items()}
        elif keyword in _LISTS:
            node[keyword] = [_rewritten(each, rewrite) for each in inner]
        elif keyword in _SINGLES and isinstance(inner, Mapping):
            node[keyword] = _rewritten(inner, rewrite)
    return rewrite(node)


def _portable(node: dict[str, Any]) -> Schema:
    node.pop("discriminator", None)
    if "oneOf" in node:
        node["anyOf"] = node.pop("oneOf")
    return node


def _strict(node: dict[str, Any]) -> Schema:
    if "$ref" in node:
        return {"$ref": node["$ref"]}
    node = {keyword: value for keyword, value in node.items() if keyword not in _NOT_STRICT}
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if node.get("type") != "object":
        return node
    if isinstance(values := node.get("additionalProperties"), Mapping):
        entry = _closed({"key": {"type": "string"}, "value": values})
        return _closed({"entries": {"type": "array", "items": entry}})
    required = node.get("required", ())
    fields = node.get("properties", {}).items()
    return node | _closed({name: field if name in required else _optional(field) for name, field in fields})


def _closed(fields: Schema) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _optional(field: Schema) -> Schema:
    options, null = field.get("anyOf", [field]), {"type": "null"}
    # A field with one value, such as the `kind` of evidence, is what tells the members of a union apart.
    return field if null in options or len(field.get("enum", ())) == 1 else {"anyOf": [*options, null]}


def _as_map(data: dict[str, Any]) -> dict[str, Any]:
    if data.keys() == {"entries"} and isinstance(data["entries"], list):
        return {entry["key"]: entry["value"] for entry in data["entries"]}
    return data
