"""The findings in reviewdog's format, which it posts to GitLab, Bitbucket, Gitea and others."""

import posixpath
from collections.abc import Mapping
from typing import Any

from rebut.formats.verify import comments
from rebut.formats.verify.comments import Finding


def rdjson(result: Mapping[str, Any], folder: str = "") -> dict[str, Any]:
    """`result` is a verify's JSON, and `folder` the path of the project's root in its repository."""
    diagnostics = [_diagnostic(finding, folder) for finding in result["findings"] if comments.stands(finding)]
    return {"source": {"name": "rebut"}, "diagnostics": diagnostics}


def _diagnostic(finding: Finding, folder: str) -> dict[str, Any]:
    suggested = comments.suggestion(finding)
    diagnostic: dict[str, Any] = {
        "message": comments.fault(finding, suggested=suggested is not None),
        "location": {
            "path": posixpath.join(folder, finding["path"]),
            "range": {"start": {"line": finding["line"]}},
        },
        "severity": _severity(finding),
        "code": {"value": finding["fingerprint"]},
    }
    if suggested:
        # With no columns, a range is whole lines, and includes its end.
        lines = {"start": {"line": suggested.lines[0]}, "end": {"line": suggested.lines[-1]}}
        diagnostic["suggestions"] = [{"range": lines, "text": "\n".join(suggested.new)}]
    return diagnostic


def _severity(finding: Finding) -> str:
    if finding["severity"] == "minor":
        return "INFO"
    return "WARNING" if finding["standing"] == "unresolved" else "ERROR"
