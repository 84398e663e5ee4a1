"""Signs that a change makes the tests ask less. They are for the adversary to judge: many are innocent."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from rebut.core.scope import ScopeFile
from rebut.errors import some_of
from rebut.text.diffs import hunks
from rebut.text.kinds import kind_of

_SETTINGS_FILE = re.compile(
    r"(^|/)(conftest\.py|rebut\.toml|pytest\.ini|tox\.ini"
    r"|(jest|vitest|playwright|karma)\.conf(ig)?\.\w+|\.mocharc\.\w+)$"
)
_BUILD_FILE = re.compile(
    r"(^|/)(pyproject\.toml|setup\.cfg|package\.json|Cargo\.toml|Makefile|justfile|[^/]+\.sh)$"
    r"|^\.(github/workflows|ratchet)/[^/]+\.ya?ml$"
)
_ABOUT_TESTS = re.compile(r"test|jest|mocha|addopts|deselect|fail.under|blocking|command:", re.IGNORECASE)
_TEST = re.compile(
    r"\b(?:def|func|fn|void) ([Tt]est\w*)"
    r"|(?<![.\w])(?:it|test)\s*\(\s*['\"`](.+?)['\"`]|(#\[(?:\w+::)?test\])"
)
_CHECK = re.compile(r"\bassert|\bexpect\s*\(|\braises\b|\b(?:require|should)\.|\bt\.(?:Error|Fatal|Fail)")
_SKIP = re.compile(
    r"\b(?:skip(?:[Ii]f|Unless|Test)?|importorskip|xfail|expectedFailure)\b|\.(?:only|todo|Skip(?:f|Now)?)\("
    r"|\bx(?:it|test|describe)\(|#\[ignore|@(?:Disabled|Ignore)\b|\bor True\b"
)
_COMMENT_OR_IMPORT = re.compile(r"#(?!\[)|//|/?\*|(?:import|use) |from \S+ import ")


def weakenings(files: Iterable[ScopeFile]) -> list[str]:
    return [f"{file.path}: {sign}" for file in files for sign in _signs(file)]


def _signs(file: ScopeFile) -> Iterator[str]:
    gone, added = _lines(file.diff, "removed"), _lines(file.diff, "added")
    # A line that only moved is neither.
    gone, added = gone - added, added - gone
    holds_tests = file.kind == "test" or "#[cfg(test)]" in file.text + file.diff
    if file.renamed_from and kind_of(file.renamed_from) == "test":
        yield f"renamed from {file.renamed_from}, so the test runner may no longer find it"
    if _SETTINGS_FILE.search(file.path) and (gone or added):
        yield "the test runner's settings changed"
    elif holds_tests and file.deleted:
        yield "the file is deleted"
    elif holds_tests:
        if tests := _tests(gone) - _tests(added):
            yield f"tests removed or renamed: {_some(tests)}"
        if checks := [line for line in gone if _CHECK.search(line)]:
            yield f"assertions removed or changed: {_some(checks)}"
        elif not tests and _words(gone) - _words(added):  # Not for lines that were only extended or wrapped.
            yield f"lines removed or changed: {_some(gone)}"
        if skips := [line for line in added if _SKIP.search(line)]:
            yield f"tests skipped or let fail: {_some(skips)}"
    elif _BUILD_FILE.search(file.path) and (lines := [*filter(_ABOUT_TESTS.search, gone + added)]):
        yield f"how the tests are run may have changed: {_some(lines)}"


def _lines(diff: str, kind: str) -> Counter[str]:
    lines = (line.text.strip() for hunk in hunks(diff) for line in hunk.lines() if line.kind == kind)
    return Counter(line for line in lines if line and not _COMMENT_OR_IMPORT.match(line))


def _tests(lines: Counter[str]) -> Counter[str]:
    return Counter("".join(found) for line in lines.elements() for found in _TEST.findall(line))


def _words(lines: Counter[str]) -> Counter[str]:
    return Counter(re.findall(r"\w+|[-+*/<>=!]+", "\n".join(lines.elements())))


def _some(items: Iterable[str]) -> str:
    return some_of([f"`{item[:120]}`" for item in items])
