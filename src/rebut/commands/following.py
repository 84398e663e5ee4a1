"""Finding the verifies that a new one follows, and what it takes over from them.

It can only add findings: nothing in it spares code a reading, or clears a fault.
"""

import json
import os
import posixpath
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, get_args

from rebut.commands.code import Code
from rebut.commands.project import Project
from rebut.commands.requests import PathLike
from rebut.core.evidence import Finding, Run
from rebut.core.scope import ScopeRead
from rebut.core.standings import LIVE
from rebut.errors import InputError, RebutError
from rebut.formats.verify import memory
from rebut.formats.verify.debate import Verify
from rebut.formats.verify.events import Earlier, Effort, Memory, Revision, VerifyOpened
from rebut.formats.verify.memory import each_once
from rebut.git.frozen import Trees
from rebut.git.secrets import is_hidden
from rebut.text.decoding import decode, json_object, read_text
from rebut.text.quotes import locate
from rebut.text.quoting import one_line

MAX_RESULT_BYTES = 20_000_000
MAX_FINDINGS = 200


def read_result(path: Path) -> Memory:
    result = json_object(read_text(path, limit=MAX_RESULT_BYTES).encode()) or {}
    try:
        findings = [old for found in result["findings"] if (old := _earlier(found))]
        id = one_line(result.get("id") or result["task_id"])[:200]
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError(
            f"{path} is not the result of a finished verify. Name its archive's result.json."
        ) from None
    if len(findings) > MAX_FINDINGS:
        raise InputError(
            f"{path} has over {MAX_FINDINGS} open findings. Leave out --follows to start afresh."
        )
    return Memory(follows=(id,), findings=tuple(findings), trusted=False)


def _reproductions(found: dict[str, Any]) -> tuple[Run, ...]:
    """Those of its duplicates too: the fault is fixed only when each of them passes."""
    offered = list(found["evidence"])
    for same in found.get("duplicates", ()):
        # Only the finding's own fix goes on, so a duplicate's trial says nothing of it.
        offered += [
            item | {"with_fix": None} for item in same.get("evidence", ()) if same["standing"] in LIVE
        ]
    runs = [Run.model_validate(item) for item in offered if item["kind"] == "run"]
    # The run of a finding that is fixed or stale has another result now, and keeps its failure.
    is_old = found.get("since") != "new"
    return each_once([run for run in runs if run.result == "reproduced" or (run.failure and is_old)])


def _earlier(found: dict[str, Any]) -> Earlier | None:
    if found["standing"] not in (*LIVE, "settled", "waived"):
        return None
    runs = _reproductions(found)
    fields = {name: found.get(name) for name in ("claim", "severity", "accused", "violates")}
    finding = Finding.model_validate(
        fields | {"evidence": runs, "fix": (found.get("fix") or {}).get("edits")}
    )
    for path in (finding.accused.path, *(path for run in runs for path in run.files)):
        if "\0" in path or posixpath.normpath(path).split("/")[0] in ("", ".", "..") or is_hidden(path):
            raise ValueError(path)
    is_judged = found["standing"] in ("proven", "upheld")
    return Earlier(
        id=f"F{int(str(found['id'])[1:7])}",
        finding=finding,
        standing=found["standing"]
        if is_judged
        else "proven"
        if found["standing"] == "settled"
        else "unresolved",
        fingerprint=one_line(found.get("fingerprint") or found["id"])[:64],
        found_by=tuple(one_line(seat)[:40] for seat in found.get("found_by", ())[:20]),
        was_fixed=found["standing"] == "settled",
        code_changed=found.get("since") == "stale",
        is_pending=not is_judged and found["standing"] != "settled",
    )


_MOST_SEARCHED = 200


def lineage_of(code: Code, goal: str, paths: Sequence[str]) -> str:
    """Verifies share a lineage when they are of one branch and base, or of the same paths or question."""
    if code.base:
        revision = code.revision
        # Any number of forks have a branch named `patch-1`.
        branch = None if revision.from_fork else revision.branch
        line = [branch or revision.pull_request, code.base_name.removeprefix("origin/")]
    else:
        line = [] if paths else [" ".join(goal.casefold().split())]
    return sha256(json.dumps([line, sorted(paths)]).encode()).hexdigest()[:32]


def verify_named(project: Project, id: str) -> Verify:
    debate = project.mailbox.look(project.find(id).id)
    if not isinstance(debate, Verify):
        raise InputError(f"{debate.id} is a {debate.format}. Only a verify has findings to act on.")
    return debate


def latest(project: Project, lineage: str) -> list[Verify]:
    """Those that no other follows, newest first. There are several when two ran at the same time."""
    found = project.log.find(format=Verify.format, lineage=lineage, limit=_MOST_SEARCHED)
    ended = {summary.id for summary in found if summary.outcome}
    followed = {
        id
        for summary in found
        for id in summary.headline.get("follows", ())
        # One that ended only after it was followed has more to hand on.
        if not (id in ended and id in summary.headline.get("follows_unfinished", ()))
    }
    return [verify_named(project, summary.id) for summary in found if summary.id not in followed]


def successors(project: Project, verify: Verify) -> list[Verify]:
    """Where this verify's findings stand now: in itself, unless later ones have taken them over."""
    later = [
        other
        for other in latest(project, verify.lineage or verify.id)
        if share_history(project, other, verify.opened.revision)
    ]
    return later or [verify]


def share_history(project: Project, earlier: Verify, revision: Revision) -> bool:
    """With no branch to go by, as on a detached HEAD, one commit must descend from the other."""
    then = earlier.opened.revision
    if not (earlier.base and earlier.lineage) or then.branch or then.pull_request:
        return True
    commits = [one.head_commit or one.checkout_commit or "" for one in (then, revision)]
    repository = project.trees.repository
    return bool(repository and all(commits) and repository.ask("merge-base", *commits) in commits)


def is_overtaken(project: Project, settled: str, lineage: str) -> bool:
    """Whether a pass that a person gave is older than a fault that blocks, or once did."""
    passed = verify_named(project, settled)
    known = {old.fingerprint for old in memory.handed_on(passed.review)}
    return passed.review.verdict.outcome == "SAFE" and any(
        old.standing in ("proven", "upheld") and old.finding.counts and old.fingerprint not in known
        for verify in latest(project, lineage)
        for old in memory.handed_on(verify.review)
    )


def followed(
    project: Project, lineage: str, code: Code, follows: PathLike | None
) -> tuple[tuple[str, ...], Memory]:
    """The verifies of this log to follow, and what a result file that the user named adds."""
    found = tuple(v.id for v in latest(project, lineage) if share_history(project, v, code.revision))
    if follows is None:
        return found, Memory()
    if os.sep in os.fspath(follows) or os.fspath(follows).endswith(".json"):
        return found, read_result(Path(follows))
    named = verify_named(project, os.fspath(follows))
    return tuple(dict.fromkeys([named.id, *found])), Memory()


def remembered(project: Project, follows: Sequence[str], imported: Memory, tree: str) -> Memory:
    """The earlier findings, each marked if its code has changed."""
    verifies = [verify_named(project, id) for id in follows]

    def marked(old: Earlier, verify: Verify | None) -> Earlier:
        now = _text(project.trees, tree, old.finding.accused.path)
        before = _text_then(project, verify, old.finding) if verify else None
        if before is None:
            is_there = locate(old.finding.accused.text, now, old.finding.accused.line) is not None
            has_changed = is_there == old.finding.accused.removed
        else:
            has_changed = memory.has_changed(old.finding, before, now)
        return old.model_copy(update={"code_changed": old.code_changed or has_changed})

    lists = [[marked(old, verify) for old in memory.handed_on(verify.review)] for verify in verifies]
    return Memory(
        follows=(*(verify.id for verify in verifies), *imported.follows),
        unfinished=tuple(verify.id for verify in verifies if not verify.closed),
        findings=tuple(memory.joined([*lists, [marked(old, None) for old in imported.findings]])),
        trusted=imported.trusted and all(verify.opened.memory.trusted for verify in verifies),
        last_read=next(filter(None, map(_last_read, verifies)), None),
    )


def with_unread(project: Project, opened: VerifyOpened, scope: ScopeRead, *, small: bool) -> Memory:
    """Only a review that finished, asked the same, and looked as hard can spare code a second reading."""
    known, goal = opened.memory, opened.goal
    if not (known.last_read and project.is_logged(known.last_read)):
        return known
    read = verify_named(project, known.last_read)
    efforts = get_args(Effort)
    is_weaker = efforts.index(read.opened.effort) < efforts.index(opened.effort)
    was_small = any(seat.small for seat in read.seats_ever if seat.name in read.state.finders)
    if _last_read(read) != read.id or read.opened.goal != goal or is_weaker or (was_small and not small):
        return known
    # Its seats were told not to raise what was waived then.
    if not set(read.opened.waivers) <= set(opened.waivers):
        return known
    now = {file.path: file for file in scope.files}
    gone = read.state.files.keys() - now.keys() - {omission.path for omission in scope.omitted}
    unread = memory.changed_since(
        read.state.files, now, {path: _text(project.trees, opened.tree, path) for path in sorted(gone)}
    )
    # After an edit of source, what passed before may not pass now.
    tested = () if any(file.kind == "source" for file in unread) else tuple(sorted(read.review.tested))
    seen = tuple(text for text in opened.intent if text in read.opened.intent)
    return known.model_copy(update={"unread": tuple(unread), "tested": tested, "seen_intent": seen})


def _last_read(verify: Verify) -> str | None:
    is_whole = verify.closed and not verify.opened.is_recheck and not verify.review.reading_gaps
    return verify.id if is_whole and not verify.opened.listing else verify.opened.memory.last_read


def _text_then(project: Project, verify: Verify, finding: Finding) -> str | None:
    if file := verify.state.files.get(finding.accused.path):
        return file.text or None
    try:
        return _text(project.backend.trees.get(verify.tree), verify.tree, finding.accused.path) or None
    except RebutError:
        return None


def _text(trees: Trees, tree: str, path: str) -> str:
    return decode(trees.read(tree, path) or b"") or ""
