"""Keeping `.rebut` small. Nothing here removes a debate, or anything that an undo needs."""

import gc
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rebut.commands.launcher import Launcher
from rebut.commands.project import Project
from rebut.engine.result import Result
from rebut.errors import RebutError
from rebut.files import STATE_FOLDER, write_atomically
from rebut.formats import FORMATS
from rebut.git.frozen import Trees
from rebut.git.pruning import Needed, size, sweep
from rebut.store.local import local_backend
from rebut.store.protocols import ENGINE, Summary

USUAL_BYTES = 100_000_000
"""Frozen code is pruned once it is larger than this, and half as large again as the last pruning left it."""
KEPT_WHOLE = 10
"""So many of the newest debates keep even their large files."""

# A running debate saves a tree, and logs it a moment later.
_GRACE_SECONDS = 300.0
_TREE_ID = re.compile(r'"([0-9a-f]{64}|[0-9a-f]{40})"')


def free(root: Path, *, old_files: bool = False) -> int:
    """Remove frozen code that no debate names, and if asked old debates' large files. Gives its bytes."""
    if not (before := size(root)):
        return 0
    Trees(root).refuse_tracked_state("trees")
    gc.collect()  # An object that saved a tree pins it, even while only a reference cycle holds that object.
    # These trees belong to this machine's log, whichever one the command works on.
    with Project(root, backend=local_backend(root)) as project:
        sweep(root, lambda: _GRACE_SECONDS * _is_busy(project), lambda: _needed(project, old_files))
    return max(0, before - size(root))


def keep_small(root: Path) -> None:
    """For after each debate. It costs next to nothing until there is much to free, and never fails."""
    mark = root / STATE_FOLDER / "trees" / "pruned-size"
    with suppress(RebutError, OSError):
        if (now := size(root)) > USUAL_BYTES and now > 1.5 * _number_in(mark):
            free(root, old_files=True)
            write_atomically(mark, str(size(root)))


def _number_in(path: Path) -> int:
    try:
        return int(path.read_text())
    except (OSError, ValueError):
        return 0


def _is_busy(project: Project) -> bool:
    unfinished = (summary for summary in project.log.summaries() if not summary.outcome)
    return any(project.locks.is_leased(s.id, name) for s in unfinished for name in (ENGINE, *s.needs))


def _needed(project: Project, old_files: bool) -> Needed:
    """Any id in any event counts, so that no format, of this release or a later one, can be overlooked."""
    summaries = project.log.summaries()
    old = set(_old(summaries)) if old_files else set()
    needed = Needed(set(), set())
    for summary in summaries:
        ids = needed.without_large_files if summary.id in old else needed.whole
        for row in project.log.read(summary.id):
            ids.update(_TREE_ID.findall(row.body))
    return needed


def _old(summaries: list[Summary]) -> Iterator[str]:
    # The next debate of a lineage is compared with its latest.
    latest = {summary.lineage: summary.id for summary in summaries if summary.lineage and summary.outcome}
    for summary in summaries[:-KEPT_WHOLE]:
        format = FORMATS.get(summary.format)
        if (
            format
            and format.drops_old_files
            and summary.outcome
            and not format.awaits_decision(summary.outcome, summary.headline)
            and latest.get(summary.lineage or "") != summary.id
        ):
            yield summary.id


def run_and_prune(project: Project, launcher: Launcher, id: str) -> Result:
    launcher.run(id)
    if not launcher.options.detach:
        keep_small(project.root)
    return project.result(id)
