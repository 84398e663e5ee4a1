"""What a verify leaves behind: the report, the result, the archive and the reproductions."""

import posixpath
import shlex
from collections.abc import Iterator
from typing import Any

from rebut.compat.moamcp.archive import archive, document
from rebut.core.events import Decided
from rebut.core.quoting import fenced
from rebut.core.templates import render
from rebut.formats.verify.rules.cases import Case, faults_found
from rebut.formats.verify.rules.sarif import sarif
from rebut.formats.verify.rules.state import VerifyState
from rebut.formats.verify.rules.turns import Synthesis

SARIF_FILE = "findings.sarif"


def conclusion(verify: VerifyState, record: str) -> str:
    if not verify.closed:
        return f"Archive: {record}"
    return render(
        "verify/report.txt",
        verify=verify,
        record=record,
        quoted=shlex.quote,
        groups=faults_found(list(verify.cases.values())),
        cautions=_cautions(verify),
        recommendation=_recommendation(verify),
    )


def details(verify: VerifyState) -> dict[str, Any]:
    groups = faults_found(list(verify.cases.values()))
    ended = verify.closed is not None
    return {
        "question": verify.framing.question if verify.framing else None,
        "confidence": verify.computed.confidence if ended else None,
        "decided_by": "human" if verify.latest(Decided) else "engine" if ended else None,
        "scope": list(verify.files),
        "omitted": [omission.model_dump() for omission in verify.scope.omitted] if verify.scope else [],
        "guards": [run.model_dump(mode="json") for run in verify.guard_runs],
        "findings": [_finding(group) for group in groups],
        "recommendation": _recommendation(verify) if ended else None,
        "cautions": _cautions(verify),
    }


def records(verify: VerifyState) -> dict[str, str]:
    folder, closed = verify.record, verify.closed
    challenges = verify.rounds[1:]
    result: dict[str, Any] = {
        "status": "complete" if closed else "interrupted" if verify.interruption else "debating",
        "rounds_configured": verify.opened.rounds,
        "rounds_completed": len(challenges),
    }
    extras: dict[str, str] = {}
    if closed:
        result |= {"outcome": closed.outcome, **details(verify)}
        if challenges and challenges[-1].turns and len(challenges) < verify.opened.rounds:
            signoffs = {said.seat: said.turn.model_dump_json() for said in challenges[-1].turns}
            result |= {"early": True, "reason": "unanimous_signoff", "signoffs": signoffs}
        extras = {
            "report.md": fenced(conclusion(verify, folder), "text") + "\n",
            SARIF_FILE: document(sarif(verify, faults_found(list(verify.cases.values())))),
            **dict(_reproductions(verify)),
        }
    lines = [
        {
            "turn": said.number,
            "round": said.round,
            "speaker": said.seat,
            "phase": said.phase,
            "content": said.turn.model_dump_json(),
            "timestamp": said.at.isoformat(),
            **({"signoff": True} if getattr(said.turn, "signoff", False) else {}),
        }
        for said in verify.public_turns
    ]
    agents = {name: {"harness": seat.harness, "model": seat.model} for name, seat in verify.seats.items()}
    files = archive(verify, folder, agents=agents, lines=lines, result=result)
    return files | {f"{folder}/{name}": text for name, text in extras.items()}


def _reproductions(verify: VerifyState) -> Iterator[tuple[str, str]]:
    # From the script's own folder to the project's root, where the archive lies inside the project.
    up = None if posixpath.isabs(verify.record) else "/.." * (verify.record.count("/") + 2)
    for case in verify.cases.values():
        if run := case.reproduction:
            files = {posixpath.normpath(path): text for path, text in run.files.items()}
            script = render("verify/reproduce.sh", case=case, run=run, files=files, up=up, quoted=shlex.quote)
            yield f"{case.id}/run.sh", script + "\n"
            yield from ((f"{case.id}/files/{path}", text) for path, text in files.items())


def _finding(group: list[Case]) -> dict[str, Any]:
    case, finding = group[0], group[0].finding
    offered = [*finding.evidence, *(item for answer in case.support for item in answer.response.evidence)]
    return {
        "id": case.id,
        **finding.model_dump(mode="json"),
        "standing": case.standing,
        "path": finding.accused.path,
        "line": finding.accused.line,
        "evidence": [it.model_dump(mode="json") for n, it in enumerate(offered) if it not in offered[:n]],
        "found_by": list(dict.fromkeys(same.seat for same in group)),
        "duplicates": [{"id": s.id, "claim": s.finding.claim, "standing": s.standing} for s in group[1:]],
        "responses": [{"seat": a.seat, **a.response.model_dump(mode="json")} for a in case.answers],
        "rulings": [ruling.model_dump(mode="json") for ruling in case.rulings],
        "script": f"{case.id}/run.sh" if case.reproduction else None,
        "waived_because": case.waiver.reason if case.waiver else None,
    }


def _cautions(verify: VerifyState) -> list[str]:
    return render("verify/cautions.txt", verify=verify, not_run=verify.why_not_run).splitlines()


def _recommendation(verify: VerifyState) -> str:
    advice = [said.turn.recommendation for said in verify.turns if isinstance(said.turn, Synthesis)]
    leads = [group[0] for group in faults_found(list(verify.cases.values())) if group[0].finding.counts]
    text = render(
        "verify/recommendation.txt",
        verify=verify,
        decided=verify.latest(Decided),
        to_fix=[case for case in leads if case.standing in ("proven", "upheld")],
        to_judge=[case for case in leads if case.standing == "unresolved"],
        advice=next(filter(None, advice), ""),
    )
    return " ".join(text.split())
