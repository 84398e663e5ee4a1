"""Breaking a file's changed code, to learn whether a run calls that code or only loads it."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import PurePosixPath

from rebut.git.frozen import Trees

_NAMED = (
    rb"(?<![\w$])(?<!new )(?<!extends )(?<!record )(?!(?:if|for|while|switch|catch|with|try|await)\b)[\w$]+"
)
_CHARACTER = rb"'(?:\\.[^'\n]*|[^'\\\n])'"
# By suffixes: what comes before a function's brace, once brackets are emptied; a failing statement; a quote.
_BRACE_LANGUAGES = {
    ".go": (
        rb"(?<!\])\bfunc ?(\(\) )?\w*(\[\])?\(\)[^\n=,:]* $",
        b'if 1 > 0 { panic("broken") };',
        _CHARACTER,
    ),
    ".rs": (rb"\bfn \w+[^{]*$", b"if 1 > 0 { panic!() }", _CHARACTER),
    ".java": (_NAMED + rb"\s*\(\)\s*(throws [\w.,\s]+)?$", b"if (1 > 0) throw new Error();", _CHARACTER),
    ".c .h .cc .cpp .hpp": (_NAMED + rb"\s*\(\)[\s\w]*$", b"if (1 > 0) __builtin_trap();", _CHARACTER),
    ".js .jsx .mjs .cjs .ts .tsx .mts .cts": (
        rb"(=>|" + _NAMED + rb"\s*(<[^()]*>)?\(\)(: *[^\n=]*[\w>\]}])?)\s*$",
        b'if (1 > 0) throw new Error("broken");',
        rb"'(?:\\.|[^'\\\n])*'",
    ),
}
_TOKEN = rb'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|`(?:\\.|[^`\\])*`|%b|[\w\s]+|.'
# No statement may come before these: the member of a type, and Java's call of another constructor.
_NOT_A_START = re.compile(rb"\s*(\w+\??:[^:=]|(super|this)\()")
_CLOSING = {b"(": b")", b"[": b"]", b"{": b"}"}


@dataclass(frozen=True)
class _Function:
    lines: range
    body: int
    """The offset at which `failure` is put in."""
    failure: bytes


def broken(trees: Trees, tree: str, base: str | None, path: str, *, armed: bool = True) -> bytes:
    """The file such that it loads, but each function that holds a changed line fails when it is called.

    Where no function is known to hold one, it is the base's version, or empty if there is none.
    Unless `armed`, it has the same edits and they fail nothing: a run that fails even so only reads the text.
    """
    source, old = trees.read(tree, path) or b"", (base and trees.read(base, path)) or b""
    suffix = PurePosixPath(path).suffix
    functions = list(_in_python(source) if suffix == ".py" else _in_braces(source, suffix))
    chosen = set()
    for first, last in _changed(old, source) if functions else ():
        # Calling the function around another does not call that one.
        if holders := [each for each in functions if first in each.lines and last in each.lines]:
            chosen.add(max(holders, key=lambda each: each.body))
    for function in sorted(chosen, key=lambda each: -each.body):
        failure = function.failure if armed else function.failure.replace(b"1 > 0", b"0 > 1")
        source = source[: function.body] + failure + source[function.body :]
    return source if chosen else old


def _changed(old: bytes, new: bytes) -> Iterator[tuple[int, int]]:
    """Each new line's number twice; for deleted lines, the numbers of those around them."""
    for how, _, _, start, end in SequenceMatcher(None, old.splitlines(), new.splitlines()).get_opcodes():
        if how == "delete":
            yield start, start + 1
        elif how != "equal":
            yield from ((line, line) for line in range(start + 1, end + 1))


def _in_python(source: bytes) -> Iterator[_Function]:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return
    lines = source.splitlines(keepends=True)
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            # The docstring stays first, as it may hold tests.
            first = node.body[len(node.body) > 1 and ast.get_docstring(node) is not None]
            row = min(each.lineno for each in (first, *getattr(first, "decorator_list", ()))) - 1
            before = lines[row][: first.col_offset]
            # No linter or type checker objects to this, as one would to the code after a `raise`.
            failure = b"divmod(1, 0)" + (b"; " if before.strip() else b"\n" + before)
            span = range(node.lineno, (node.end_lineno or 0) + 1)
            yield _Function(span, sum(map(len, lines[:row])) + len(before), failure)


def _in_braces(source: bytes, suffix: str) -> list[_Function]:
    language = next((each for suffixes, each in _BRACE_LANGUAGES.items() if suffix in suffixes.split()), None)
    if not language:
        return []
    header, failure, quote = language
    found, statement, line = [], b"", 1
    opened: list[tuple[bytes, bytes, int, int]] = []
    for token in re.finditer(_TOKEN % quote, source, re.DOTALL):
        text = token[0]
        if text in _CLOSING:
            opened.append((text, statement, line, token.end()))
            statement = b""
        elif text in _CLOSING.values():
            if not opened or _CLOSING[opened[-1][0]] != text:
                return []
            bracket, statement, first, body = opened.pop()
            if text == b"}" and re.search(header, statement[-300:]) and not _NOT_A_START.match(source, body):
                found.append(_Function(range(first, line + 1), body, failure))
            statement += bracket + text
        elif not text.startswith((b"//", b"/*")):
            statement = b"" if text == b";" else statement[-300:] + text
        line += text.count(b"\n")
    return [] if opened else found
