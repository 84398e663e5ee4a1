"""From the standings to the verdict. A failure never becomes a pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rebut.core.events import Closed, Decided
from rebut.formats.verify.rules.cases import Case, faults_found

Outcome = Literal["SAFE", "RISKY", "NEEDS_HUMAN"]
Confidence = Literal["HIGH", "MEDIUM", "LOW"]

_EXIT_STATUS = {"SAFE": 0, "RISKY": 1, "NEEDS_HUMAN": 3}
_BY_DECISION: dict[str, Outcome] = {"accept": "SAFE", "reject": "RISKY", "modify": "NEEDS_HUMAN"}


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    confidence: Confidence
    reason: str
    lacks_required_runs: bool = False

    @property
    def ending(self) -> Closed:
        status = 4 if self.lacks_required_runs else _EXIT_STATUS[self.outcome]
        return Closed(outcome=self.outcome, reason=self.reason, exit_status=status)


def judge(
    cases: Sequence[Case], *, gaps: Sequence[str], exercised: bool, ran: bool, small: bool, require_runs: bool
) -> Verdict:
    """`gaps` are where the review fell short; `exercised` is whether a passing run needed the code."""

    def that_are(standing: str) -> str:
        alike = [case for case in cases if case.finding.counts and case.standing == standing]
        return ", ".join(group[0].id for group in faults_found(alike))

    if proven := that_are("proven"):
        return Verdict("RISKY", "HIGH", f"The engine reproduced {proven}.")
    if upheld := that_are("upheld"):
        return Verdict("RISKY", "MEDIUM", f"The seats upheld {upheld}, but no run proves it.")
    unresolved = that_are("unresolved")
    if doubts := [*([f"The seats could not settle {unresolved}."] if unresolved else []), *gaps]:
        return Verdict("NEEDS_HUMAN", "LOW", " ".join(doubts))
    basis = (
        "Runs that exercise the code pass."
        if exercised
        else "No passing run exercises the code."
        if ran
        else "No code was run, so this rests on reading alone."
    )
    confidence: Confidence = "LOW" if small else "HIGH" if exercised else "MEDIUM"
    return Verdict(
        "SAFE", confidence, f"No critical or major finding stands. {basis}", require_runs and not ran
    )


def overruled(decided: Decided) -> Verdict:
    return Verdict(
        _BY_DECISION[decided.decision], "MEDIUM", f"A person said {decided.decision}: {decided.reason}"
    )
