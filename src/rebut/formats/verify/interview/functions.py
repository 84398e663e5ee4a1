"""The functions of a file, the requirements that say what each must do, and whether those bear out a model.

Such a model is often wrong about what a call should give, and nobody in its debate could tell. So an
expectation counts against the code only where a requirement states the same arguments and the same result.
This module only confirms what the model wrote: it never proposes a call.
"""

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


_STRING = r"""(?<!\w)(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')(?!\w)"""
_WORD = r"(?i:\b(?:true|false|none)\b)"
_VALUE_START = re.compile(rf"{_STRING}|{_WORD}|(?<![\w.])-?\d+(?:\.\d+)?(?:e-?\d+)?(?!\w)|[\[{{]|(?<!\w)\(")
_CLOSER = re.compile(r"[\])}]")
_MOST_CLOSERS = 200

# What may stand between the values of an example: in a call, and in prose.
_NAMED = r"(?:(?P<name>\w+)\s*[=:]\s*)"
_GIVES = r"(?:=+>?|-+>|[➞→⇒]|\b(?:returns?|outputs?|results?|gives?|yields?|answer|should|must)\b)"
_INSIDE_MORE = re.compile(r"(?:[(\[]|[\d)\]] *[-+*/%]|\bnot) *\Z|\w\.\Z")
_CALL_BETWEEN = re.compile(rf"\s*,\s*{_NAMED}?")
_CALL_RESULT = re.compile(rf"\s*\)`*\s*(?:\n\s*|[#,:]?\s*(?:{_GIVES}|is\b|#)[\w\s:=>`]{{0,30}})")
_PROSE_START = re.compile(
    rf"(?:(?:^|\n)[\s*-]*|\b(?:for|given|input|(?P<condition>if|when))\b[\s:]*){_NAMED}?`*\Z", re.I
)
_PROSE_BETWEEN = re.compile(rf"`*[\s,;]*(?:and\s+)?{_NAMED}?`*")
_PROSE_RESULT = re.compile(rf"[a-z\s,:`]{{0,30}}(?!=[^>=]){_GIVES}[a-z\s:=`]{{0,30}}", re.I)
_DENIES = re.compile(r"\b(?:not|never|cannot|raises?|than|least|most|input|if|when|unless)\b", re.I)
_GOES_ON = re.compile(r"[ \t]*(?:[-+*/%^][ \t]*[\w(]|,[ \t]*[-\d\"'\[(]|\.\.\.|(?:or|if|unless|times)\b)")


@dataclass(frozen=True)
class Expectation:
    function: Function
    call: str
    arguments: tuple[tuple[str | None, object], ...]
    """Each with the parameter that takes it, where that is known."""
    result: object


@dataclass(frozen=True)
class Ground:
    """The lines of a requirement that state an expectation, counted from its start."""

    requirement: Requirement
    lines: range


@dataclass(frozen=True)
class _Value:
    value: object
    start: int
    end: int


def expectation(line: str, function: Function) -> Expectation | None:
    """From `assert function(literals) == literal`. Anything else that a model writes is dropped unrun."""
    match parsed(line):
        case ast.Module([ast.Assert(ast.Compare(ast.Call() as call, [ast.Eq() | ast.Is()], [result]))]):
            pass
        case _:
            return None
    if ast.unparse(call.func) != function.name or not all(keyword.arg for keyword in call.keywords):
        return None
    names = [*function.parameters, *[None] * len(call.args)]
    given = [
        *zip(names, call.args, strict=False),
        *((keyword.arg, keyword.value) for keyword in call.keywords),
    ]
    try:
        arguments = tuple((name, ast.literal_eval(node)) for name, node in given)
        return Expectation(function, ast.unparse(call), arguments, ast.literal_eval(result))
    except (ValueError, TypeError):
        return None


def ground(expected: Expectation) -> Ground | None:
    wanted = [*(value for _, value in expected.arguments), expected.result]
    for requirement in expected.function.requirements:
        text, values = requirement.text, list(_values(requirement.text))
        for index in range(len(values)):
            stated = values[index : index + len(wanted)]
            if _same([one.value for one in stated], wanted) and _is_example(text, stated, expected):
                first, last = (text.count("\n", 0, at) for at in (stated[0].start, stated[-1].end))
                return Ground(requirement, range(first, last + 1))
    return None


def _is_example(text: str, stated: Sequence[_Value], expected: Expectation) -> bool:
    """Whether the words around these values make the last one the result for the others."""
    ends = [0, *(one.end for one in stated)]
    *leads, gives = (text[end : one.start] for end, one in zip(ends, stated, strict=False))
    if _GOES_ON.match(text, stated[-1].end):
        return False
    return _is_call(leads, gives, expected) or (bool(leads) and _is_prose(leads, gives, expected))


def _is_call(leads: Sequence[str], gives: str, expected: Expectation) -> bool:
    """As in `f(1, b=2) == 3`. Each lead is the text before an argument."""
    first = leads[0] if leads else gives
    *_, start = None, *re.finditer(rf"\b{expected.function.name}\s*\(", first)
    if not start or _INSIDE_MORE.search(first, 0, start.start()):
        return False
    *leads, gives = first[start.end() :], *[*leads, gives][1:]
    marks = [_CALL_BETWEEN.fullmatch(lead if index else f",{lead}") for index, lead in enumerate(leads)]
    return _says(_CALL_RESULT, gives) and all(
        mark and mark["name"] in (None, name)
        for mark, (name, _) in zip(marks, expected.arguments, strict=True)
    )


def _is_prose(leads: Sequence[str], gives: str, expected: Expectation) -> bool:
    """As in `For a = 1, b = 2 the result is 3`."""
    parameters = expected.function.parameters
    start = _PROSE_START.search(leads[0])
    # With a parameter left out, or a condition on something else, it speaks of a kind of call.
    if not start or len(leads) < len(parameters) or (start["condition"] and start["name"] not in parameters):
        return False
    marks = [start, *map(_PROSE_BETWEEN.fullmatch, leads[1:])]
    return _says(_PROSE_RESULT, gives) and all(
        mark and (mark["name"] == name or mark["name"] not in parameters)
        for mark, (name, _) in zip(marks, expected.arguments, strict=True)
    )


def _says(result: re.Pattern[str], words: str) -> bool:
    return bool(result.fullmatch(words)) and not _DENIES.search(words)


def _values(text: str) -> Iterator[_Value]:
    position = 0
    while start := _VALUE_START.search(text, position):
        position = start.end()
        closers = [closer.end() for closer in _CLOSER.finditer(text, position)][:_MOST_CLOSERS]
        for end in closers if start[0] in "[{(" else [position]:
            # `(3)` is an aside or the rest of a call, and no value.
            if (found := _literal(text[start.start() : end])) and (
                start[0] != "(" or type(found[0]) is tuple
            ):
                yield _Value(found[0], start.start(), end)
                position = end
                break


def _literal(source: str) -> tuple[object] | None:
    source = re.sub(rf"{_STRING}|({_WORD})", lambda word: word[1].title() if word[1] else word[0], source)
    match parsed(source):
        case ast.Module([ast.Expr(node)]):
            try:
                return (ast.literal_eval(node),)
            except (ValueError, TypeError):
                pass
    return None


def _same(one: object, other: object) -> bool:
    """As `==`, but True is not 1."""
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return one == other and all(map(_same, one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)
