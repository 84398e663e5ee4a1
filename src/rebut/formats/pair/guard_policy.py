"""What a pair adds to the guards: the failures that its task was to fix, and signs of weakened tests."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rebut.core.scope import ScopeFile
from rebut.core.tasks import GuardRun
from rebut.errors import some_of
from rebut.text.diffs import hunks
from rebut.text.kinds import kind_of

_FIX_THE_TESTS = re.compile(
    r"\b(?:failing|failed|broken|red)(?: \w+)? (?:tests?|specs?|suite|build|ci)\b"
    r"|\b(?:fix|repair|mend)(?: the| all| our| my)* (?:unit )?(?:tests?|test suite|build|ci)\b"
    r"|\b(?:make|get)\b[^.]{0,40}\b(?:tests?|suite|build|ci|guards?)\b[^.]{0,20}\b(?:pass|passing|green)\b"
    r"|\b(?:tests?|suite|build|ci) (?:is |are |that |which )?(?:fails?|failing|failures?|broken|red)\b",
    re.IGNORECASE,
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_]+")
_FILE = re.compile(r"[\w.-]+\.(?:py|[cm]?[jt]sx?)\b")


@dataclass(frozen=True)
class Judged:
    """A guard's run, seen in the light of the task."""

    run: GuardRun
    asked_for: tuple[str, ...]
    """Tests that fail on the base too, and that the task was to fix."""

    @property
    def new(self) -> tuple[str, ...]:
        return tuple(name for name in self.run.failures if name not in self.run.preexisting)

    @property
    def bars(self) -> bool:
        return not self.run.allows_pass or (self.run.guard.blocking and bool(self.asked_for))


def judged(run: GuardRun, task: str) -> Judged:
    return Judged(run, tuple(test for test in run.preexisting if _is_asked_for(test, task, run)))


def _is_asked_for(test: str, task: str, run: GuardRun) -> bool:
    """Judged by the wording, so the adversary is asked about every test that this lets through."""
    if not task:
        return False
    name = _own_name(test)
    if any(_mentions(command, name) for command in run.guard.commands):
        return True
    if any(_mentions(task, word) for word in (name, *_FILE.findall(test))):
        return True
    # A task that names other tests has said which ones it means.
    if _FIX_THE_TESTS.search(task) and not re.search(r"\b[Tt]est(?:_\w|[A-Z])", task):
        return True
    words = _words(name) - {"test"}
    return len(words) > 1 and words <= _words(task)


def _own_name(test: str) -> str:
    """Without the file, class, package and parameters that runners put around it."""
    bare = re.sub(r"\[.*\]$| \(.*", "", test)
    return re.sub(r"^\S*[./]\S* ", "", re.split(r"::| [>›] ", bare)[-1])


def _mentions(text: str, name: str) -> bool:
    return bool(name and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))


def _words(text: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(text)}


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
        elif not tests and _tokens(gone) - _tokens(
            added
        ):  # Not for lines that were only extended or wrapped.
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


def _tokens(lines: Counter[str]) -> Counter[str]:
    return Counter(re.findall(r"\w+|[-+*/<>=!]+", "\n".join(lines.elements())))


def _some(items: Iterable[str]) -> str:
    return some_of([f"`{item[:120]}`" for item in items])
