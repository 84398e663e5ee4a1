"""A case's known bug as the finding of a scripted seat."""

import difflib
import json
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cases import BASE_BRANCH, Answer, Failure, git

_SEAT = [sys.executable, "-S", str(Path(__file__).with_name("seat.py"))]
_FINDING = ".finding.json"

MISSING_SEAT = f"cmd:{shlex.join(_SEAT)}"
"""The `--agent` that finds nothing."""


def finding_seat(case: Answer, root: Path) -> str:
    """The `--agent` that finds the known bug, if the case has one."""
    if not case.fix:
        return MISSING_SEAT
    file = root.with_suffix(_FINDING)
    file.write_text(json.dumps(_finding(case, root)), encoding="utf-8")
    return f"cmd:{shlex.join([*_SEAT, str(file)])}"


def forget(root: Path) -> None:
    """From now on, this checkout's finding seat finds nothing."""
    root.with_suffix(_FINDING).write_text("null", encoding="utf-8")


def accused_path(case: Answer) -> str:
    return str(case.where).partition(":")[0]


def _finding(case: Answer, root: Path) -> dict[str, Any]:
    edits = list(_edits(case, root)) if case.fixed_by == "patch" else []
    accused = _accused(case, root, edits)
    return {
        "claim": case.bug,
        "severity": "major",
        "accused": accused,
        "violates": "base" if case.kind == "regression" else accused,
        "evidence": [{"kind": "run", **case.confirming.model_dump()}],
        **({"fix": edits} if edits else {}),
    }


def _edits(case: Answer, root: Path) -> Iterator[dict[str, str]]:
    for path, fixed in case.fixed.items():
        text = (root / path).read_text(encoding="utf-8") if (root / path).exists() else ""
        old, new = text.splitlines(keepends=True), fixed.splitlines(keepends=True)
        matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
        # An edit must name its place beyond doubt, so the context grows until each does.
        for context in range(1, len(old) + 2):
            hunks = [
                ("".join(old[hunk[0][1] : hunk[-1][2]]), "".join(new[hunk[0][3] : hunk[-1][4]]))
                for hunk in matcher.get_grouped_opcodes(context)
            ]
            if all(text.count(before) == 1 for before, _ in hunks):
                break
        yield from ({"path": path, "old": before, "new": after} for before, after in hunks)


def _accused(case: Answer, root: Path, edits: list[dict[str, str]]) -> dict[str, Any]:
    """Of the lines that the change added to the bug's file, the nearest to the fix."""
    path = accused_path(case)
    text = (root / path).read_text(encoding="utf-8")
    lines = text.split("\n")
    hunks = re.findall(r"^@@ \S+ \+(\d+)(?:,(\d+))?", git(root, "diff", "-U0", BASE_BRANCH, "--", path), re.M)
    added = [n for start, count in hunks for n in range(int(start), int(start) + int(count or 1))]
    telling = [n for n in added if len(lines[n - 1].strip()) >= 10]
    if not telling:
        raise Failure(f"The change adds no line to {path}. Correct `where` in the manifest.")
    fixed = [text.partition(edit["old"])[0].count("\n") + 2 for edit in edits if edit["path"] == path]
    line = min(telling, key=lambda n: min((abs(n - near) for near in fixed), default=0))
    return {"kind": "quote", "path": path, "line": line, "text": lines[line - 1].strip()}
