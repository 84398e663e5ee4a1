"""A finding that a person has accepted stays accepted until its code changes.

A waiver covers one fault. That is told by its fingerprint, which holds how its run failed. Where there is no
failure to compare, it is known by its place and its words.
"""

import re

from rebut.core.evidence import Finding, Quote, Run, Severity
from rebut.core.model import Model, Text
from rebut.core.standings import GRAVEST_FIRST, telling_failure
from rebut.formats.verify.wording import are_alike, error_names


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
    fingerprint: str = ""
    """Empty in a waiver of release 0.1."""
    failure: tuple[str, ...] = ()
    false_alarm: bool = False
    """The person says that it is no fault at all."""

    @classmethod
    def of(cls, finding: Finding, run: Run | None, fingerprint: str, source: str, reason: str) -> "Waiver":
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
            fingerprint=fingerprint,
            failure=telling_failure(run),
        )

    def covers(self, new: "Waiver", source: str) -> bool:
        """`new` is what a waiver of the finding in question would be."""
        if new.path != self.path or (self.severity == "minor" and new.severity != "minor"):
            return False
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
        if self.fingerprint == other.fingerprint:
            return True
        if self.failure and other.failure:
            return self.failure == other.failure or self.claim == other.claim
        if GRAVEST_FIRST.index(other.severity) < GRAVEST_FIRST.index(self.severity):
            return False
        if are_alike(self.claim, other.claim, " ".join((self.code, *self.inside)), 1 / 3):
            return True
        # Release 0.1 went by the requirement too, and its waivers have nothing better.
        shorter, longer = sorted((self.violates, other.violates), key=len)
        has_requirement = bool(shorter and shorter in longer)
        return (
            not self.fingerprint and has_requirement and error_names(other.claim) <= error_names(self.claim)
        )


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
