"""A scripted seat. Given a file, it raises the finding in it and agrees with all others; else it has none."""

import json
import re
import sys
from pathlib import Path


def turn(brief: dict, finding: dict | None) -> dict:
    if brief["phase"] == "evaluate":
        found = [within_schema(finding, brief["schema"])] if finding and brief["round"] == 1 else []
        intended = [{"test": "*", "reason": "The change means to alter these tests."}]
        return {"findings": found, **_known({"intended": intended}, brief["schema"])}
    if brief["phase"] == "challenge":
        task = brief["prompt"].rpartition("\n## Now ")[2].partition("```")[0]
        ids = dict.fromkeys(re.findall(r"\bF\d+\b", task) if finding else ())
        rating = _known({"who": "Any caller.", "severity": "major"}, brief["schema"]["$defs"]["Response"])
        responses = [{"finding": id, "stance": "agree", "reason": "It fails.", **rating} for id in ids]
        return {"responses": responses, "signoff": True}
    return {"question": "Is the change correct?"} if brief["phase"] == "scope" else {"rulings": []}


def _known(fields: dict, schema: dict) -> dict:
    """Those that the measured release knows."""
    return {name: value for name, value in fields.items() if name in schema["properties"]}


def within_schema(finding: dict, schema: dict) -> dict:
    """A release that knows no `fix` knows no `violates: "base"` either."""
    if "fix" in schema["$defs"]["Finding"]["properties"]:
        return finding
    return {name: value for name, value in finding.items() if name != "fix"} | {
        "violates": finding["accused"]
    }


if __name__ == "__main__":
    scripted = json.loads(Path(sys.argv[1]).read_bytes()) if sys.argv[1:] else None
    json.dump(turn(json.load(sys.stdin), scripted), sys.stdout)
