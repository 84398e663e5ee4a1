"""What a verify leaves behind: the report, the archive and the reproductions."""

import posixpath
import shlex
from collections.abc import Iterator
from typing import Any

from rebut.formats.archive import archive, document
from rebut.formats.verify.result import cautions, confidence, details, recommendation
from rebut.formats.verify.sarif import sarif
from rebut.formats.verify.state import VerifyState
from rebut.text.templates import render

SARIF_FILE = "findings.sarif"


def conclusion(verify: VerifyState, record: str) -> str:
    if not verify.closed:
        return f"Archive: {record}"
    return render("verify/report.txt", record=record, **_values(verify))


def _values(verify: VerifyState) -> dict[str, Any]:
    return {
        "verify": verify,
        "quoted": shlex.quote,
        "cautions": cautions(verify),
        "confidence": confidence(verify),
        "recommendation": recommendation(verify),
    }


def records(verify: VerifyState) -> dict[str, str]:
    folder, closed = verify.record, verify.closed
    challenges = [round for round in verify.rounds[1:] if not round.dispute]
    result: dict[str, Any] = {
        "status": "complete" if closed else "interrupted" if verify.interruption else "debating",
        "rounds_configured": verify.opened.rounds,
        "rounds_completed": len(challenges),
    }
    extras: dict[str, str] = {}
    if closed:
        result |= {"outcome": closed.outcome, **details(verify)}
        if (
            verify.is_thorough
            and challenges
            and challenges[-1].turns
            and len(challenges) < verify.opened.rounds
        ):
            signoffs = {said.seat: said.turn.model_dump_json() for said in challenges[-1].turns}
            result |= {"early": True, "reason": "unanimous_signoff", "signoffs": signoffs}
        extras = {
            "report.md": render("verify/report.md", **_values(verify)) + "\n",
            SARIF_FILE: document(sarif(verify)),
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
