"""A finding that a person has accepted stays accepted until its code changes.

Seats word a finding anew each time, so it is known again by its place, and by its requirement or its words.
"""

import re

from rebut.core.evidence import Finding, Quote, Severity
from rebut.core.model import Model, Text

_ERROR_NAME = re.compile(r"\b(?!AssertionError)\w+(?:Error|Exception)\b")
_FILLER = "also because does from function gives given instead returns than that then this when which with"


class Waiver(Model):
    path: Text
    inside: tuple[str, ...] = ()
    """The lines that open the blocks around the code, outermost first."""
    code: Text
    """The accused lines, whole."""
    claim: Text
    violates: str = ""
    severity: Severity = "major"
    reason: Text

    @classmethod
    def of(cls, finding: Finding, source: str, reason: str) -> "Waiver":
        lines, first = source.split("\n"), finding.accused.line - 1
        code = "\n".join(lines[first : first + finding.accused.text.count("\n") + 1])
        return cls(
            path=finding.accused.path,
            inside=_openers(lines[: first + 1]),
            code=code.strip() or finding.accused.text,
            claim=finding.claim,
            violates=_tidy(finding.violates.text) if isinstance(finding.violates, Quote) else "",
            severity=finding.severity,
            reason=reason,
        )

    def covers(self, finding: Finding, source: str) -> bool:
        if finding.accused.path != self.path or (finding.counts and self.severity == "minor"):
            return False
        new = Waiver.of(finding, source, self.reason)
        unchanged = not source or _holds_lines(source, self.code)
        return unchanged and self._has_place_of(new) and self._has_fault_of(new)

    def _has_place_of(self, other: "Waiver") -> bool:
        # A longer quote may begin further out, on a line that opens a block.
        return any(
            _holds_lines(outer.code, inner.code)
            and inner.inside[: len(outer.inside)] == outer.inside
            and all(_holds_lines(outer.code, opener) for opener in inner.inside[len(outer.inside) :])
            for outer, inner in ((self, other), (other, self))
        )

    def _has_fault_of(self, other: "Waiver") -> bool:
        if not set(_ERROR_NAME.findall(other.claim)) <= set(_ERROR_NAME.findall(self.claim)):
            return False
        shorter, longer = sorted((self.violates, other.violates), key=len)
        # Any two claims about one line share its names.
        common = _stems(" ".join((_FILLER, self.code, *self.inside)))
        ours, theirs = (_stems(claim) - common for claim in (self.claim, other.claim))
        alike = self.claim == other.claim or len(ours & theirs) > min(len(ours), len(theirs)) / 3
        return alike or bool(shorter and shorter in longer)


def _openers(lines: list[str]) -> tuple[str, ...]:
    """Those above the last line that are each indented less than all that follow."""
    openers: list[str] = []
    depth = _indent(lines[-1])
    for line in reversed(lines[:-1]):
        if re.match(r"\s*\w", line) and _indent(line) < depth:
            openers.insert(0, _tidy(line))
            depth = _indent(line)
    return tuple(openers)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _holds_lines(whole: str, part: str) -> bool:
    return f"\n{_tidy(part)}\n" in f"\n{_tidy(whole)}\n"


def _tidy(code: str) -> str:
    return "\n".join(" ".join(line.split()) for line in code.split("\n") if line.strip())


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"\w{4,}", text.casefold())}
