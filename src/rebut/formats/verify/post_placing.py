"""Where on a pull request a finding's comment can stand."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from rebut.formats.verify import comments
from rebut.formats.verify.comments import Finding
from rebut.git.git import GitError, git
from rebut.github.pulls import LineComment

_MOST_LINES = 15
"""A suggestion grows to include the accused line, up to this size."""


@dataclass(frozen=True)
class Placer:
    """Findings count lines in the `reviewed` commit, which may be a merge. GitHub counts them in `head`."""

    root: Path
    reviewed: str
    head: str
    hunks: Mapping[str, Sequence[range]]

    def comment(self, finding: Finding, marker: str) -> LineComment | None:
        """None if its line is outside the diff."""
        folder = os.fsdecode(git(self.root, "rev-parse", "--show-prefix")).removesuffix("\n")
        path = folder + finding["path"]
        reviewed, text = self._lines(self.reviewed, path), self._lines(self.head, path)
        moved = _moved(reviewed, text)
        line = moved.get(finding["line"], 0)
        hunk = next((hunk for hunk in self.hunks.get(path, ()) if line in hunk), None)
        if hunk is None:
            return None
        if (fix := comments.suggestion(finding)) and (replaced := _whole(fix.lines, moved)):
            lines = range(min(line, replaced.start), max(line + 1, replaced.stop))
            if lines[0] in hunk and lines[-1] in hunk and len(lines) <= max(_MOST_LINES, len(replaced)):
                before, after = text[lines.start - 1 : replaced.start - 1], text[replaced[-1] : lines[-1]]
                block = comments.suggestion_block([*before, *fix.new, *after])
                body = f"{marker}\n{comments.fault(finding, suggested=True)}\n\n{block}"
                if len(body) <= comments.MAX_COMMENT_CHARS:
                    return LineComment(path, lines, body)
        return LineComment(path, range(line, line + 1), f"{marker}\n{comments.fault(finding)}")

    def _lines(self, commit: str, path: str) -> list[str]:
        try:
            return git(self.root, "cat-file", "blob", f"{commit}:{path}").decode(errors="replace").split("\n")
        except GitError:
            return []


def _moved(old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
    """The new number of each line that both have."""
    blocks = [(0, 0, len(old))] if old == new else SequenceMatcher(None, old, new).get_matching_blocks()
    return {was + n: now + n for was, now, size in blocks for n in range(1, size + 1)}


def _whole(lines: range, moved: Mapping[int, int]) -> range | None:
    """Where the lines are now, if they are all there and still together."""
    first = moved.get(lines.start, 0)
    now = range(first, first + len(lines))
    return now if [moved.get(line) for line in lines] == list(now) else None
