"""An earlier verify's `result.json`, from a place that the change's author may have written.

It can only add findings: nothing in it spares code a reading, or clears a fault.
"""

import posixpath
from pathlib import Path
from typing import Any

from rebut.core.evidence import Finding, Run
from rebut.core.standings import LIVE
from rebut.errors import InputError
from rebut.formats.verify.events import Earlier, Memory
from rebut.formats.verify.memory import each_once
from rebut.git.secrets import is_hidden
from rebut.text.decoding import json_object, read_text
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
