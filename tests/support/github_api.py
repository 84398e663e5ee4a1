"""GitHub's own descriptions of its REST and GraphQL APIs, as checks on what is sent and answered."""

import json
import re
from functools import cache
from pathlib import Path

import graphql
import jsonschema

DOWNLOADS = Path(__file__).parents[2] / ".ci/downloads"
REST, GRAPHQL = DOWNLOADS / "api.github.com.json", DOWNLOADS / "schema.graphql"


@cache
def description():
    return json.loads(REST.read_bytes())


@cache
def graphql_schema():
    return graphql.build_schema(GRAPHQL.read_text(encoding="utf-8"), assume_valid=True)


def operation(method, path, query, body):
    """The operation that a request calls, and its path's values. It raises for anything undescribed."""
    fitting = [
        (template.count("{"), found.groupdict(), methods[method.lower()])
        for template, methods in description()["paths"].items()
        if template.startswith("/repos/")
        and method.lower() in methods
        and (found := re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template), path))
    ]
    assert fitting, f"GitHub has no {method} {path}"
    _, values, called = min(fitting, key=lambda fit: fit[0])
    assert not called.get("deprecated"), f"{method} {path} is deprecated"
    parameters = {(p["in"], p["name"]): _resolved(p["schema"]) for p in map(_resolved, called["parameters"])}
    for place, given in (("path", values), ("query", query)):
        for name, value in given.items():
            schema = parameters[place, name]
            jsonschema.validate(int(value) if schema.get("type") == "integer" else value, schema)
    if "requestBody" in called:
        schema = _json_schema(called["requestBody"])
        jsonschema.validate(body, schema)
        _require_described(body, schema)
    else:
        assert body is None, f"{method} {path} takes no body"
    return called, values


def check_answer(called, status, answer):
    """An answer may leave fields out, but it has none that GitHub would not send."""
    _require_described(answer, _json_schema(called["responses"][str(status)]))


def _json_schema(message):
    return _resolved(_resolved(message)["content"]["application/json"]["schema"])


def _require_described(value, schema):
    schema = _resolved(schema)
    if isinstance(value, list):
        for item in value:
            _require_described(item, schema["items"])
    elif isinstance(value, dict):
        for name, field in value.items():
            _require_described(field, schema["properties"][name])


def _resolved(node):
    while "$ref" in node:
        _, *steps = node["$ref"].split("/")
        node = description()
        for step in steps:
            node = node[step]
    return node
