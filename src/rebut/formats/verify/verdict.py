"""From the standings to the verdict. A failure never becomes a pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rebut.core.events import Closed, Decided
from rebut.formats.verify.merging import Fault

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
    faults: Sequence[Fault],
    *,
    gaps: Sequence[str],
    untested: Sequence[str],
    tested: bool,
    ran: bool,
    is_partial: bool,
    has_code: bool,
    small: bool,
    require_runs: bool,
) -> Verdict:
    """`gaps` rule out SAFE. `untested` source files, or a review that `is_partial`, rule out HIGH."""

    def that_are(standing: str, *, stale: bool = False) -> str:
        alike = (fault for fault in faults if fault.counts and fault.standing == standing)
        return ", ".join(
            fault.id for fault in alike if standing != "unresolved" or stale == (fault.since == "stale")
        )

    if proven := that_are("proven"):
        return Verdict("RISKY", "HIGH", f"The engine reproduced {proven}.")
    if upheld := that_are("upheld"):
        return Verdict("RISKY", "MEDIUM", f"The seats upheld {upheld}, but no run proves it.")
    unresolved, stale = that_are("unresolved"), that_are("unresolved", stale=True)
    doubts = [
        unresolved and f"The seats could not settle {unresolved}.",
        stale and f"The code has changed under {stale}, and nobody has shown that it is fixed.",
        *gaps,
    ]
    if any(doubts):
        return Verdict("NEEDS_HUMAN", "LOW", " ".join(filter(None, doubts)))
    if not has_code:
        basis = "The change holds no code to judge."
    elif not tested:
        basis = (
            "No passing run exercises the code."
            if ran
            else "No code was run, so this rests on reading alone."
        )
    else:
        basis = f"Runs that exercise {'some of ' * bool(untested)}the code pass."
    is_high = tested and not untested and not is_partial
    confidence: Confidence = "LOW" if small else "HIGH" if is_high else "MEDIUM"
    lacks_runs = require_runs and has_code and not ran
    return Verdict("SAFE", confidence, f"No critical or major finding stands. {basis}", lacks_runs)


def overruled(decided: Decided) -> Verdict:
    return Verdict(
        _BY_DECISION[decided.decision], "MEDIUM", f"A person said {decided.decision}: {decided.reason}"
    )
