"""`outputs.py RESULTS MEMORY` hands what the Action's verify left in the folder RESULTS to the job.

That is the log, the job's summary, the step's outputs and, if MEMORY names a file, the next push's proofs.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import rebut
from rebut.text.decoding import decode
from rebut.text.quoting import block, clipped, printable

_SUMMARY_CHARS = 200_000
"""A summary may hold 1 MiB."""


def finished(results: Path, result: dict, memory: str) -> None:
    archive = Path(result["record"])
    print(printable(rebut.show(result["id"]).conclusion))
    team_page = [line for line in progress(results) if line.startswith("Team page: ")][:1]
    summarize("\n".join([(archive / "report.md").read_text(encoding="utf-8"), *team_page]))
    outputs = {
        "id": result["id"],
        "verdict": result["outcome"],
        "result": results / "result.json",
        "sarif": results / "findings.sarif",
        "alerts": alerts(results / "findings.sarif"),
    }
    if memory:
        remember(json.loads((archive / "result.json").read_bytes()), Path(memory))
        outputs["remembered"] = "true"
    append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))


def remember(result: dict, file: Path) -> None:
    """With each accused file as it last failed: a fix is tested by undoing it, and the merge is not kept."""
    earlier = json.loads(file.read_bytes()).get("sources") if file.exists() else None
    sources = {}
    for found in result["findings"]:
        if found["since"] in ("new", "open"):
            shown = subprocess.run(["git", "show", f"HEAD:./{found['path']}"], capture_output=True)
            sources[found["fingerprint"]] = decode(shown.stdout)
        elif isinstance(earlier, dict):
            sources[found["fingerprint"]] = earlier.get(found["fingerprint"])
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(result | {"sources": sources}), encoding="utf-8")


def unfinished(results: Path, result: dict) -> None:
    reason = result.get("reason") or ""
    print(printable(reason))
    summarize("# rebut did not finish\n\n" + block("\n".join([*progress(results)[-20:], reason])))


def progress(results: Path) -> list[str]:
    return (results / "progress").read_text(encoding="utf-8", errors="replace").splitlines()


def alerts(findings: Path) -> Path:
    """Code scanning ignores suppressions, so a waived finding must be left out to close its alert."""
    sarif = json.loads(findings.read_bytes())
    for run in sarif["runs"]:
        run["results"] = [result for result in run["results"] if "suppressions" not in result]
    file = findings.with_name("alerts.sarif")
    file.write_text(json.dumps(sarif), encoding="utf-8")
    return file


def summarize(markdown: str) -> None:
    # A cut could open a fence, so a report that is too long is shown as plain text.
    text = markdown if len(markdown) <= _SUMMARY_CHARS else block(clipped(markdown, _SUMMARY_CHARS // 2))
    append("GITHUB_STEP_SUMMARY", f"{text}\n")


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


def main(results: Path, memory: str) -> None:
    result = json.loads((results / "result.json").read_bytes() or "{}")
    if result.get("outcome"):
        finished(results, result, memory)
    else:
        unfinished(results, result)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
