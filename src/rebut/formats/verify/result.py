"""A verify's own fields in its result."""

from typing import Any

from rebut.core.events import Decided
from rebut.core.standings import proof
from rebut.formats.verify.cases import Case
from rebut.formats.verify.events import Disputed, Revision
from rebut.formats.verify.merging import Fault
from rebut.formats.verify.state import VerifyState
from rebut.formats.verify.turns import Synthesis
from rebut.text.templates import render


def details(verify: VerifyState) -> dict[str, Any]:
    opened, ended = verify.opened, verify.closed is not None
    revision = (opened.revision or Revision()).model_dump(
        include={"base_commit", "head_commit", "branch", "pull_request"}
    )
    return {
        "question": verify.framing.question if verify.framing else None,
        "confidence": confidence(verify) if ended else None,
        "decided_by": "human" if verify.latest(Decided, since=Disputed) else "engine" if ended else None,
        "effort": None if opened.is_recheck else opened.effort or "thorough",
        "follows": next(iter(opened.memory.follows), None),
        "revision": {"base_name": opened.base_name or None, **revision},
        "scope": list(verify.files),
        "omitted": [omission.model_dump() for omission in verify.scope.omitted] if verify.scope else [],
        "untouched": verify.untouched,
        "lacked": verify.lacked,
        "guards": [run.model_dump(mode="json") for run in verify.guard_runs],
        "findings": [_finding(fault) for fault in verify.found],
        "failed_checks": [
            {"id": c.id, "seat": c.seat, "command": c.run.command, "explanation": c.explanation or None}
            for c in verify.failed_checks
        ],
        "recommendation": recommendation(verify) if ended else None,
        "cautions": cautions(verify),
    }


def is_outdated(verify: VerifyState) -> bool:
    """An ended debate keeps its outcome, although today's rules may give another."""
    return bool(verify.closed and verify.closed.outcome != verify.computed.outcome)


def confidence(verify: VerifyState) -> str:
    return "LOW" if is_outdated(verify) else verify.computed.confidence


def cautions(verify: VerifyState) -> list[str]:
    text = render(
        "verify/cautions.txt",
        verify=verify,
        not_run=sorted(verify.why_not_run),
        is_outdated=is_outdated(verify),
    )
    return text.splitlines()


def recommendation(verify: VerifyState) -> str:
    advice = [said.turn.recommendation for said in verify.turns if isinstance(said.turn, Synthesis)]
    live = [fault for fault in verify.found if fault.lead.is_live]
    text = render(
        "verify/recommendation.txt",
        verify=verify,
        decided=verify.latest(Decided, since=Disputed),
        to_fix=[fault.lead for fault in live if fault.blocks],
        to_judge=[fault.lead for fault in live if fault.counts and not fault.blocks],
        minor=[f.id for f in live if not f.counts and (f.lead.reproduction or f.standing != "unresolved")],
        old=[fault.id for fault in verify.found if fault.standing == "preexisting"],
        advice=next(filter(None, advice), ""),
    )
    return " ".join(text.split())


def _finding(fault: Fault) -> dict[str, Any]:
    case, finding = fault.lead, fault.lead.finding
    rerun = case.runs[0] if case.since == "fixed" and case.runs else None
    return {
        "id": case.id,
        **finding.model_dump(mode="json"),
        **proof(finding, case.failing_run or rerun),
        **({"fix": None} if case.since in ("fixed", "stale") and not case.reproduction else {}),
        "claim": case.claim,
        "severity": fault.severity,
        "severities": fault.ratings,
        "standing": fault.standing,
        "since": fault.since,
        "fingerprint": fault.oldest.fingerprint,
        "path": finding.accused.path,
        "line": finding.accused.line,
        "evidence": _evidence(case),
        "found_by": fault.found_by,
        "duplicates": [
            {"id": same.id, "claim": same.claim, "standing": same.standing, "evidence": _evidence(same)}
            for same in fault.cases[1:]
        ],
        "responses": [{"seat": a.seat, **a.response.model_dump(mode="json")} for a in case.answers],
        "rulings": [ruling.model_dump(mode="json") for ruling in case.rulings],
        "script": f"{case.id}/run.sh" if case.reproduction else None,
        "waived_because": case.waiver.reason if case.waiver else None,
        "false_alarm": bool(case.waiver and case.waiver.false_alarm),
        "disputed_because": case.dispute.reason if case.dispute else None,
    }


def _evidence(case: Case) -> list[dict[str, Any]]:
    offered = [*case.finding.evidence, *(item for said in case.support for item in said.response.evidence)]
    return [item.model_dump(mode="json") for place, item in enumerate(offered) if item not in offered[:place]]
