"""The files that a debate judges, and those that it leaves out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from rebut.core.events import Event
from rebut.core.model import Model
from rebut.core.steps import EngineTask
from rebut.text.diffs import Line, hunks, preamble
from rebut.text.kinds import Kind, kind_of

LEFT_OUT_LINE = "[machine output]"
"""Stands for a line that is not shown, so that the lines after it keep their numbers."""
CONFLICTED = "conflict markers"
NOTE = "# "
"""Starts a line of rebut's own in the header of a diff."""

_MARKER = re.compile(r"(<{7}|>{7})( |$)")
_FENCE = re.compile(r" {0,3}(```|~~~)")


class ScopeFile(Model):
    path: str
    text: str
    """Empty for a deleted file, and for one that only `diff` describes, such as a link or an image."""
    diff: str = ""
    """Against the base, where there is one."""
    deleted: bool = False
    renamed_from: str | None = None
    digest: str = ""
    """Differs whenever the file's bytes or mode do."""

    @property
    def notes(self) -> list[str]:
        """What the diff says that its lines cannot: of a mode, line ends, a link's target and the like."""
        return [line.removeprefix(NOTE) for line in preamble(self.diff) if line.startswith(NOTE)]

    @property
    def is_new(self) -> bool:
        return "--- /dev/null" in preamble(self.diff)

    @property
    def is_only_renamed(self) -> bool:
        """Nothing in it is new. Under another ending the same text can be another program."""
        return (
            self.renamed_from is not None
            and PurePosixPath(self.renamed_from).suffix == PurePosixPath(self.path).suffix
            and not (hunks(self.diff) or self.notes)
        )

    @property
    def kind(self) -> Kind:
        return kind_of(self.path, self.text)

    @property
    def added(self) -> frozenset[int]:
        """The numbers of the lines that the change wrote."""
        return frozenset(line.new for line in self._diff_lines() if line.new and line.kind == "added")

    @property
    def removed(self) -> dict[int, str]:
        """The lines that the change took out, by their numbers in the base."""
        return {line.old: line.text for line in self._diff_lines() if line.old and line.kind == "removed"}

    @property
    def conflicts(self) -> tuple[int, ...]:
        """The lines that hold a marker of an unfinished merge. With a base, only new ones."""
        found = conflict_lines(self.path, self.text)
        return tuple(sorted(self.added.intersection(found))) if found and self.diff else found

    @property
    def stretches(self) -> list[tuple[int, int]]:
        """The first and last line of each part to show: all but a run of lines left out, after its first."""
        lines = self.text.removesuffix("\n").split("\n")
        stretches: list[tuple[int, int]] = []
        for number, line in enumerate(lines, 1):
            if line == LEFT_OUT_LINE and number > 1 and lines[number - 2] == LEFT_OUT_LINE:
                continue
            goes_on = stretches and stretches[-1][1] == number - 1
            stretches.append((stretches.pop()[0] if goes_on else number, number))
        return stretches

    def _diff_lines(self) -> Iterator[Line]:
        return (line for hunk in hunks(self.diff) for line in hunk.lines())


class Omission(Model):
    path: str
    why: str
    unread: bool = False
    """The file should have been judged and could not be, so nothing can be called safe."""


@dataclass(frozen=True)
class ReadScope(EngineTask):
    """Read `paths` (files or folders) from a tree; with none, what differs from the base."""

    tree: str
    base: str | None
    paths: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    """Patterns as in `.gitignore`. A file that `paths` names is read all the same."""

    @property
    def stage(self) -> str:
        return "reading the scope"


class ScopeRead(Event):
    files: tuple[ScopeFile, ...]
    omitted: tuple[Omission, ...] = ()

    @property
    def conflicts(self) -> list[str]:
        """The files that hold markers of an unfinished merge."""
        unread = [omission.path for omission in self.omitted if omission.why == CONFLICTED]
        return [file.path for file in self.files if file.conflicts] + unread


def conflict_lines(path: str, text: str) -> tuple[int, ...]:
    """A document may show markers inside a fence."""
    if "<<<<<<<" not in text and ">>>>>>>" not in text:
        return ()
    found, is_fenced, is_document = [], False, kind_of(path) == "docs"
    for number, line in enumerate(text.split("\n"), 1):
        is_fenced ^= is_document and bool(_FENCE.match(line))
        if _MARKER.match(line) and not is_fenced:
            found.append(number)
    return tuple(found)
