"""The findings as SARIF 2.1.0, for code scanning."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any
from urllib.parse import quote

from rebut.core.evidence import Quote
from rebut.core.quoting import one_line
from rebut.formats.verify.rules.cases import Case
from rebut.formats.verify.rules.state import VerifyState

_RULES = {
    "proven": ("error", "The engine reproduced this fault."),
    "upheld": ("error", "The debaters upheld this fault, but no run proves it."),
    "unresolved": ("warning", "The debaters could not settle this finding."),
    "preexisting": ("note", "This fault is on the base, too."),
    "waived": ("note", "A person accepted this finding."),
}


def sarif(verify: VerifyState, groups: Sequence[Sequence[Case]]) -> dict[str, Any]:
    rules = [
        {"id": standing, "shortDescription": {"text": text}, "defaultConfiguration": {"level": level}}
        for standing, (level, text) in _RULES.items()
    ]
    gaps = [{"level": "warning", "message": _message(gap)} for gap in verify.gaps]
    run = {
        "tool": {"driver": {"name": "rebut", "rules": rules}},
        "invocations": [{"executionSuccessful": not gaps, "toolExecutionNotifications": gaps}],
        "results": [_result(group[0]) for group in groups if group[0].standing in _RULES],
        "properties": {"verdict": verify.computed.outcome, "confidence": verify.computed.confidence},
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _result(case: Case) -> dict[str, Any]:
    finding = case.finding
    place = f"{finding.accused.path}\n{one_line(finding.accused.text)}"
    result = {
        "ruleId": case.standing,
        "level": _RULES[case.standing][0] if finding.counts else "note",
        "message": _message(finding.claim),
        "locations": [_location(finding.accused)],
        "partialFingerprints": {"accused/v1": sha256(place.encode()).hexdigest()[:32]},
        "properties": {"id": case.id, "severity": finding.severity},
    }
    if isinstance(finding.violates, Quote):
        result["relatedLocations"] = [_location(finding.violates) | {"message": _message("The requirement.")}]
    if case.waiver:
        result["suppressions"] = [{"kind": "external", "justification": case.waiver.reason}]
    return result


def _location(cited: Quote) -> dict[str, Any]:
    region = {"startLine": cited.line, "snippet": {"text": cited.text}}
    return {"physicalLocation": {"artifactLocation": {"uri": quote(cited.path)}, "region": region}}


def _message(text: str) -> dict[str, str]:
    # In a SARIF message, brackets make a link and braces a placeholder.
    escapes = {"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"}
    return {"text": one_line(text).translate(str.maketrans(escapes))}
