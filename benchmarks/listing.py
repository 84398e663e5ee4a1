"""How long `rebut list` takes over many debate folders, as a whole command.

Run it with `python benchmarks/listing.py`. It exits 1 if a target is missed.
"""

import json
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

TARGETS = {1_000: 0.6, 10_000: 1.5}
REPEATS = 5
STATUSES = ("consensus", "consensus", "consensus", "escalated", "resolved", "initiated")
REBUT = Path(sys.executable).with_name("rebut")


def add_debate(root: Path, number: int) -> None:
    """One in a hundred has a corrupt `meta.json`, and must be read from its rounds."""
    started, status = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number), STATUSES[number % 6]
    id = f"api-{started:%Y%m%dT%H%M%S}"
    meta = {
        "id": id,
        "pair": "api",
        "status": status,
        "rounds": 2,
        "max_rounds": 3,
        "started": started.isoformat(),
        "verdict": "ACCEPT" if status == "consensus" else None,
        "files": [f"src/module_{n}.py" for n in range(8)],
    }
    files = {"meta.json": json.dumps(meta, indent=2)[: None if number % 100 else 40]}
    for round, verdict in ((1, "REJECT"), (2, "ACCEPT")):
        files[f"rounds/round-{round}-generative.md"] = "What was changed, and why.\n" * 40
        files[f"rounds/round-{round}-adversarial.md"] = "What was tried.\n" * 40 + f"\n**{verdict}**\n"
    if status == "resolved":
        files["verdict.json"] = json.dumps(
            {"decision": "accept", "decided_by": "human", "reasoning": "Fine."}
        )
    folder = root / ".ratchet/debates" / id
    (folder / "rounds").mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)


def seconds(root: Path, debates: int) -> float:
    start = time.perf_counter()
    listed = subprocess.run([REBUT, "-C", root, "list"], check=True, capture_output=True).stdout
    took = time.perf_counter() - start
    assert len(listed.splitlines()) == debates
    return took


def main(root: Path) -> bool:
    made, met = 0, True
    for debates, target in TARGETS.items():
        for number in range(made, debates):
            add_debate(root, number)
        made, took = debates, median(seconds(root, debates) for _ in range(REPEATS))
        met &= took <= target
        print(
            f"{debates:>6,} folders: {took:.2f} s, target {target} s: {'met' if took <= target else 'MISSED'}"
        )
    return met


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if main(Path(folder)) else 1)
