"""What a pair adds to the guard policy: an old failure is not excused if the task was to fix it."""

import re
from dataclasses import dataclass

from rebut.core.tasks import GuardRun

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
