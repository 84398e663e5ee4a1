"""`rebut status`: what the ledger holds about the files as they are. It runs nothing."""

from dataclasses import dataclass
from typing import Any

from rebut.commands import following, waivers
from rebut.commands.code import default_code
from rebut.commands.project import Project
from rebut.commands.requests import Request
from rebut.core.evidence import Severity
from rebut.core.ledger import History, Subject, applied
from rebut.core.standings import LIVE, is_grave
from rebut.core.tasks import Proof
from rebut.core.waivers import Waiver
from rebut.text.templates import render


@dataclass(frozen=True)
class Status:
    findings: list[dict[str, Any]]
    """`since` is open, fixed, or changed where no run has seen the code as it is."""
    fail_on: Severity

    @property
    def exit_status(self) -> int:
        counted = [
            f for f in self.findings if is_grave(f["severity"], self.fail_on) and f["standing"] in LIVE
        ]
        blocks = any(f["since"] == "open" and f["standing"] != "unresolved" for f in counted)
        return 1 if blocks else 3 if counted else 0

    @property
    def text(self) -> str:
        return render("status.txt", status=self)

    def to_json(self) -> dict[str, Any]:
        return {"findings": self.findings, "exit_status": self.exit_status}


def status(project: Project, request: Request) -> Status:
    """The findings that apply to the working files, as the last runs left them."""
    code = default_code(project.trees)
    ledgers = following.known(project, code)
    in_force = waivers.in_force(project, code, ledgers)
    return Status(
        [
            _finding(proof, history, one.subject, in_force)
            for one in ledgers
            for history in one.ledger.histories.values()
            if (proof := applied(history, one.subject)) and (proof.is_own or not proof.code_changed)
        ],
        project.config(code.settings).fail_on or "major",
    )


def _finding(proof: Proof, history: History, subject: Subject, waivers: tuple[Waiver, ...]) -> dict[str, Any]:
    finding, text = proof.finding, subject.text(proof.finding.accused.path)
    # A fix may lean on any other file, so it holds for the tree on which it was seen.
    is_fixed = subject.tree in history.fixed
    since = "fixed" if is_fixed else "changed" if proof.code_changed else "open"
    run = next((item for item in finding.evidence if item.kind == "run"), None)
    own = Waiver.of(finding, run, proof.fingerprint, text, "-") if waivers else None
    waiver = next((waiver for waiver in waivers if own and waiver.covers(own, text)), None)
    is_old = (
        proof.may_be_old and since == "open" and history.fails_in(subject.fork_text(finding.accused.path))
    )
    standing = "preexisting" if is_old else proof.standing
    return {
        "id": proof.id,
        "path": finding.accused.path,
        "line": finding.accused.line,
        "claim": finding.claim,
        "severity": finding.severity,
        "standing": "settled" if is_fixed else "waived" if waiver else standing,
        "since": since,
        "review": history.debate,
    }
