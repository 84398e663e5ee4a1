"""The findings as SARIF 2.1.0, for code scanning.

Code scanning knows an alert by its rule and its `primaryLocationLineHash`. Neither may change with a fault's
standing, severity or line, or each push would close its alert and open another.
"""

from hashlib import sha256
from typing import Any
from urllib.parse import quote

from rebut.core.evidence import Quote
from rebut.formats.verify.merging import Fault
from rebut.formats.verify.state import VerifyState
from rebut.text.quoting import one_line

_RULE = {"id": "fault", "shortDescription": {"text": "A fault that rebut's reviewers found"}}
_STANDINGS = {
    "proven": ("error", "The engine reproduced this fault."),
    "upheld": ("error", "The debaters upheld this fault, but no run proves it."),
    "unresolved": ("warning", "The debaters could not settle this finding."),
    "preexisting": ("note", "This fault is on the base, too."),
    "waived": ("note", "A person accepted this finding."),
}


def sarif(verify: VerifyState) -> dict[str, Any]:
    gaps = [{"level": "warning", "message": _message(gap)} for gap in verify.gaps]
    run = {
        "tool": {"driver": {"name": "rebut", "rules": [_RULE]}},
        "invocations": [{"executionSuccessful": not gaps, "toolExecutionNotifications": gaps}],
        "results": [_result(fault) for fault in verify.found if fault.standing in _STANDINGS],
        "properties": {"verdict": verify.computed.outcome, "confidence": verify.computed.confidence},
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _result(fault: Fault) -> dict[str, Any]:
    case, finding = fault.lead, fault.lead.finding
    level, meaning = _STANDINGS[fault.standing]
    place = f"{finding.accused.path}\n{one_line(finding.accused.text)}"
    result = {
        "ruleId": _RULE["id"],
        "level": level if fault.counts else "note",
        "message": _message(f"{case.claim} ({meaning})"),
        "locations": [_location(finding.accused)],
        "partialFingerprints": {
            "primaryLocationLineHash": f"{fault.oldest.fingerprint}:1",
            "accused/v1": sha256(place.encode()).hexdigest()[:32],
        },
        "properties": {"id": fault.id, "severity": fault.severity, "standing": fault.standing},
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
