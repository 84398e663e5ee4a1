"""Briefs for asking an agent directly, with no debate around it."""

from rebut.core.brief import Brief

SCHEMA = {"type": "object", "properties": {"said": {"type": "string"}}, "required": ["said"]}


def brief(*parts, task="Answer now.", schema=SCHEMA):
    return Brief("debate", "seat", "phase", 1, parts or ("The rules.",), task, schema)
