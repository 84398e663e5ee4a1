"""Time whole duels on the embedded model, through the `rebut` command.

    python benchmarks/local_duel.py --keep /tmp/duels [OTHER_DOCUMENT]...

The example plan is argued five times, each within five minutes; any other document once, in whatever time
it needs. Fetch the model first, or the first run will include the download.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PLAN = Path(__file__).parent.parent / "examples" / "plan.md"
REBUT = Path(sys.executable).with_name("rebut")
ARGUED_OUT = ("ACCEPTED_CONSENSUS", "DISSENT", "MAX_TURNS")
PLAN_SECONDS = 300


def cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure(document: Path, agent: str, folder: Path, limit: float) -> bool:
    (folder / ".rebut").mkdir(parents=True)
    shutil.copy(document, folder)
    began, cpu = time.monotonic(), cpu_seconds()
    with (folder / "stderr.txt").open("w") as progress:
        command = [REBUT, "duel", document.name, "--agent", agent, "--json"]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=progress)
    seconds = time.monotonic() - began
    result = json.loads(done.stdout or "{}")
    passed = result.get("outcome") in ARGUED_OUT and seconds <= limit
    outcome = result.get("outcome") or f"exit {done.returncode}"
    print(
        f"{'ok  ' if passed else 'FAIL'} {folder.name}: {outcome}, "
        f"{result.get('turns')} turns, {seconds:.0f} s, {cpu_seconds() - cpu:.0f} s of CPU, "
        f"load {os.getloadavg()[0]:.1f}, {result.get('usage')}",
        flush=True,
    )
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("documents", nargs="*", type=Path)
    parser.add_argument("--agent", default="local:HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--runs", type=int, default=5, help="duels on the example plan")
    parser.add_argument("--keep", type=Path, help="a new folder for the records")
    options = parser.parse_args()
    keep = options.keep or Path(tempfile.mkdtemp(prefix="local-duel-"))
    runs = [(PLAN, f"plan-{n + 1}", PLAN_SECONDS) for n in range(options.runs)]
    runs += [(document, document.stem, float("inf")) for document in options.documents]
    passed = [measure(document, options.agent, keep / name, limit) for document, name, limit in runs]
    print(f"{sum(passed)} of {len(passed)} passed. The records are in {keep}.")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
