"""The Python functions of a file, each with the words that say what it must do."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rebut.core.scope import ScopeFile

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class Requirement:
    text: str
    line: int | None = None
    """Where it starts in the function's file; None for the user's question."""


@dataclass(frozen=True)
class Function:
    path: str
    name: str
    first: int
    last: int
    parameters: tuple[str, ...]
    signature: str
    requirements: tuple[Requirement, ...]
    """Empty where nothing says what it does, and for what no plain call can try: a class, a coroutine."""


def functions(file: ScopeFile, question: str) -> list[Function]:
    """All that the file defines at its top level, less its undocumented private helpers."""
    if not file.path.endswith(".py") or not isinstance(module := parsed(file.text), ast.Module):
        return []
    lines = file.text.split("\n")
    strings = list(_strings(module.body, lines))
    nodes = [node for node in module.body if isinstance(node, _DEFINITIONS)]
    found = {}
    for node in nodes:
        requirements, arguments = [], ast.arguments([], [], None, [], [], None, [])
        if isinstance(node, ast.FunctionDef):
            call = re.compile(rf"\b{node.name}\s*\(")
            requirements = [
                *_comment_above(node, lines),
                *_strings(node.body, lines),
                *(string for string in strings if len(nodes) == 1 or call.search(string.text)),
                *([Requirement(question)] if call.search(question) else []),
            ]
            arguments = node.args
        if requirements or not node.name.startswith("_"):
            found[node.name] = Function(
                file.path,
                node.name,
                node.lineno,
                node.end_lineno or node.lineno,
                tuple(argument.arg for argument in (*arguments.posonlyargs, *arguments.args)),
                f"{node.name}({ast.unparse(arguments)})",
                tuple(requirements),
            )
    return list(found.values())


def parsed(source: str) -> ast.AST | None:
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _strings(body: Sequence[ast.stmt], lines: Sequence[str]) -> Iterator[Requirement]:
    """Docstrings, wherever in the body they were put, as the file spells them."""
    for node in body:
        match node:
            case ast.Expr(ast.Constant(str())):
                text = "\n".join(lines[node.lineno - 1 : node.end_lineno])
                yield Requirement(
                    re.sub(r"""^(\s*)[rRuU]?("{3}|'{3})|("{3}|'{3})\s*$""", r"\1", text), node.lineno
                )


def _comment_above(node: ast.FunctionDef, lines: Sequence[str]) -> Iterator[Requirement]:
    start = end = (node.decorator_list[0] if node.decorator_list else node).lineno - 1
    while start and lines[start - 1].startswith("#"):
        start -= 1
    if start < end:
        yield Requirement("\n".join(line.lstrip("#") for line in lines[start:end]), start + 1)
