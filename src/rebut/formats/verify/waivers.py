"""A finding that a person has accepted stays accepted until its code changes."""

import re

from rebut.core.evidence import Finding, Quote, Severity
from rebut.core.model import Model, Text


class Waiver(Model):
    path: Text
    code: Text
    """The accused lines, whole."""
    claim: Text
    violates: str = ""
    severity: Severity = "major"
    reason: Text

    @classmethod
    def of(cls, finding: Finding, source: str, reason: str) -> "Waiver":
        return cls(
            path=finding.accused.path,
            code=_accused_lines(finding.accused, source),
            claim=finding.claim,
            violates=_requirement(finding),
            severity=finding.severity,
            reason=reason,
        )

    def covers(self, finding: Finding, source: str) -> bool:
        """Seats word a finding anew each time, but a different fault on the same line is not waived."""
        if finding.accused.path != self.path or (finding.counts and self.severity == "minor"):
            return False
        unchanged = f"\n{_tidy(self.code)}\n" in f"\n{_tidy(source)}\n"
        same_place = _overlap(_tidy(self.code), _tidy(_accused_lines(finding.accused, source)))
        named = isinstance(finding.violates, Quote) and _overlap(self.violates, _requirement(finding))
        return (unchanged or not source) and same_place and (named or _alike(self.claim, finding.claim))


def _accused_lines(accused: Quote, source: str) -> str:
    first = accused.line - 1
    return "\n".join(source.split("\n")[first : first + accused.text.count("\n") + 1]).strip() or accused.text


def _requirement(finding: Finding) -> str:
    return _tidy(finding.violates.text) if isinstance(finding.violates, Quote) else ""


def _tidy(code: str) -> str:
    return "\n".join(" ".join(line.split()) for line in code.split("\n") if line.strip())


def _overlap(one: str, other: str) -> bool:
    return bool(one and other) and (one in other or other in one)


def _alike(one: str, other: str) -> bool:
    ours, theirs = ({word[:5] for word in re.findall(r"\w{4,}", claim.casefold())} for claim in (one, other))
    return one == other or len(ours & theirs) > min(len(ours), len(theirs)) / 3
