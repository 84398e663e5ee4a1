"""Runs in the code's favour that failed. Each rules out SAFE until its seat explains it."""

from collections.abc import Sequence
from dataclasses import dataclass

from rebut.core.evidence import Run
from rebut.core.model import within
from rebut.formats.verify.cases import Round, Said
from rebut.formats.verify.turns import Challenge


@dataclass
class FailedCheck:
    id: str
    seat: str
    round: int
    run: Run
    explanation: str = ""


def failed_checks(rounds: Sequence[Round]) -> list[FailedCheck]:
    checks: list[FailedCheck] = []
    for round in rounds:
        for said in round.turns:
            _explain([check for check in checks if check.seat == said.seat and not check.explanation], said)
            accusing = [(run.command, run.files) for run in within(said.turn.findings, Run)]
            for run in said.turn.checks:
                if run.result not in ("passed", "not_run") and (run.command, run.files) not in accusing:
                    checks.append(FailedCheck(f"C{len(checks) + 1}", said.seat, round.number, run))
    return checks


def _explain(checks: Sequence[FailedCheck], said: Said) -> None:
    """A later run with the same command, in a finding or a passing check, explains one failed check."""
    if not isinstance(said.turn, Challenge):
        return
    dropped = {drop.check: f"Dropped: {drop.reason}" for drop in said.turn.dropped}
    raised = [run.command for finding in said.turn.findings if finding.counts for run in within(finding, Run)]
    corrected = [run.command for run in said.turn.checks if run.result == "passed" and run.exercises]
    for check in checks:
        check.explanation = dropped.get(check.id, "")
        for commands, explanation in ((raised, "It became a finding."), (corrected, "It was corrected.")):
            if not check.explanation and check.run.command in commands:
                commands.remove(check.run.command)
                check.explanation = explanation
