"""A reproduction rewritten as one of the project's tests. These are guesses, and the caller runs each."""

import ast
import json
import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from textwrap import indent

from rebut.core.evidence import Finding, Run
from rebut.text.kinds import kind_of
from rebut.text.quoting import one_line

_NAME_WORDS = 6
_TEST_NAME = re.compile(r"(^|/)test(s?|_[^/]*)\.py$|_test\.py$|\.(test|spec)\.[cm]?[jt]sx?$")
_SCRIPTS = (".js", ".mjs", ".cjs", ".ts", ".mts", ".jsx", ".tsx")
_RELATIVE_IMPORT = re.compile(r"""(\b(?:from|import|require)\s*\(?\s*['"])(\.\.?/[^'"]*)""")
_LEADING_IMPORTS = re.compile(
    r"""(?:\s*(?:import\b[^'"(]*['"][^'"]+['"];?|(?:const|let|var) [^;\n]*require\([^;\n]*;?))*"""
)
_FORMAT_CHECK = re.compile(r"[^;&|]*\b(?:ruff format|black|isort|prettier|cargo fmt)\b[^;&|]*")
_COMMANDS = {"vitest": "vitest run", "node:test": "node --test", "jest": "jest"}


def is_test_source(path: str) -> bool:
    return bool(_TEST_NAME.search(path))


def formatter_in(guard: str) -> str | None:
    """The command that mends what this guard's format check would object to."""
    steps = (
        re.sub(
            r" (?:--(?:check(?:-only)?|diff|list-different)|-c)(?!\S)",
            " --write" * ("prettier" in step),
            step,
        )
        for step in _FORMAT_CHECK.findall(guard)
    )
    return ";".join(steps) or None


def as_tests(finding: Finding, run: Run, tests: Mapping[str, str]) -> Iterator[Run]:
    """Each holds one new test file, the likeliest first. `tests` are some of the project's, by path."""
    words = _words(run.command)
    if not run.files and words[-2:-1] == ["-c"] and "python" in words[0]:
        yield from _in_python(finding, words[-1], words, tests)
    if len(run.files) != 1:
        return
    [(path, source)] = run.files.items()
    if path.endswith(".py"):
        yield from _in_python(finding, source, words, tests)
    elif path.endswith(_SCRIPTS):
        yield from _in_javascript(finding, path, source, tests)
    elif kind_of(path, "") == "test":  # In Go, Rust and Java it runs only in the right place and style.
        yield run


def _in_python(finding: Finding, source: str, words: list[str], tests: Mapping[str, str]) -> Iterator[Run]:
    own = {path: text for path, text in tests.items() if path.endswith(".py")}
    name = "_".join(_name(finding))
    is_suffixed = _mostly([path.endswith("_test.py") for path in own])
    path = posixpath.join(_folder(finding, own), f"{name}_test.py" if is_suffixed else f"test_{name}.py")
    python = shlex.quote(words[0]) if words and "python" in posixpath.basename(words[0]) else "python"
    uses_unittest = _mostly(["TestCase" in text for text in own.values()])
    with suppress(SyntaxError, ValueError):
        for runner in ("unittest",) if uses_unittest else ("pytest", "unittest"):
            text = _python_test(source, name, as_class=runner == "unittest")
            text = f"# The fault that this keeps out: {one_line(finding.claim)[:300]}\n{text}"
            yield Run(command=f"{python} -m {runner} {shlex.quote(path)}", files={path: text})


def _python_test(source: str, name: str, *, as_class: bool) -> str:
    if re.search(r"^class .*Test", source, re.MULTILINE):
        return source
    top, functions = _parted(ast.parse(source).body, name)
    for function in functions if as_class else ():
        function.args.args.insert(0, ast.arg("self"))
    head = "\n".join(["import unittest\n"] * as_class + [ast.unparse(node) for node in top])
    written = ("\n\n" if as_class else "\n\n\n").join(map(ast.unparse, functions))
    if as_class:
        written = f"class Test{name.title().replace('_', '')}(unittest.TestCase):\n{indent(written, '    ')}"
    return f"{head.rstrip()}\n\n\n{written}\n"


def _parted(body: list[ast.stmt], name: str) -> tuple[list[ast.stmt], list[ast.FunctionDef]]:
    """What stays at the top of the file, and the tests. A plain script becomes one test."""
    if tests := [node for node in body if isinstance(node, ast.FunctionDef) and node.name.startswith("test")]:
        calls = {f"{test.name}()" for test in tests}
        return [n for n in body if n not in tests and not _main_of(n) and ast.unparse(n) not in calls], tests
    body = [inner for node in body for inner in _main_of(node) or [node]]
    first = next((i for i, node in enumerate(body) if not isinstance(node, ast.Import | ast.ImportFrom)), 0)
    [test] = ast.parse(f"def test_{name}(): pass").body
    assert isinstance(test, ast.FunctionDef)
    test.body = body[first:]
    return body[:first], [test]


def _main_of(node: ast.stmt) -> list[ast.stmt]:
    return node.body if isinstance(node, ast.If) and "__name__" in ast.unparse(node.test) else []


def _in_javascript(finding: Finding, was: str, source: str, tests: Mapping[str, str]) -> Iterator[Run]:
    own = {path: text for path, text in tests.items() if path.endswith(_SCRIPTS)}
    folder = _folder(finding, own)

    def moved(found: re.Match[str]) -> str:
        target = posixpath.relpath(posixpath.join("/", posixpath.dirname(was), found[2]), f"/{folder}")
        return found[1] + (target if target.startswith("../") else f"./{target}")

    text = _RELATIVE_IMPORT.sub(moved, source)
    # Jest's tests alone import no runner.
    named = (name for name in _COMMANDS if any(name in other for other in (text, *own.values())))
    runner = next(named, "jest" if own else "node:test")
    if not re.search(r"^\s*(?:test|it|describe)\(", text, re.MULTILINE):
        text = _javascript_test(text, " ".join(_name(finding)), runner)
    text = f"// The fault that this keeps out: {one_line(finding.claim)[:300]}\n{text}"
    kind = "spec" if _mostly([".spec." in path for path in own]) else "test"
    # The project's own suffix first, since its runner may look for no other.
    for suffix in dict.fromkeys(PurePosixPath(path).suffix for path in (*own, was)):
        path = posixpath.join(folder, f"{'-'.join(_name(finding))}.{kind}{suffix}")
        yield Run(command=f"{_COMMANDS[runner]} {shlex.quote(path)}", files={path: text})


def _javascript_test(script: str, title: str, runner: str) -> str:
    imports = found[0] if (found := _LEADING_IMPORTS.match(script)) else ""
    is_module = "require(" not in script
    own = f"import {{ test }} from '{runner}';" if is_module else f"const {{ test }} = require('{runner}');"
    head = "\n".join(filter(None, ("" if runner == "jest" else own, imports.strip())))
    body = indent(script[len(imports) :].strip(), "  ")
    return f"{head}\n\ntest({json.dumps(title)}, async () => {{\n{body}\n}});\n"


def _name(finding: Finding) -> list[str]:
    words = re.findall(r"[a-z\d]+", f"{PurePosixPath(finding.accused.path).stem} {finding.claim}".lower())
    telling = [word[:20] for word in dict.fromkeys(words) if word not in ("a", "an", "the")]
    return telling[:_NAME_WORDS] or ["fixed"]


def _folder(finding: Finding, tests: Mapping[str, str]) -> str:
    """That of the accused file's own tests, else of most tests."""
    stem = PurePosixPath(finding.accused.path).stem
    nearest = [path for path in tests if stem in posixpath.basename(path)] or tests
    return next((folder for folder, _ in Counter(map(posixpath.dirname, nearest)).most_common(1)), "tests")


def _mostly(facts: list[bool]) -> bool:
    return sum(facts) * 2 > len(facts)


def _words(command: str) -> list[str]:
    with suppress(ValueError):
        return shlex.split(command)
    return []
