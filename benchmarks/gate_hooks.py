"""What the gate adds to a prompt, and to a stop with no edit, in a repository of 10,000 files."""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

FILES, TRIES = 10_000, 7
REBUT = Path(sys.executable).with_name("rebut")


def timed(root: Path, event: str, session: str) -> tuple[float, float]:
    """CPU seconds, git's included, and wall seconds."""
    given = json.dumps({"hook_event_name": event, "session_id": session, "cwd": str(root), "prompt": "Hi"})
    cpu, wall = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic()
    assert subprocess.check_output([REBUT, "gate"], input=given, text=True) == "{}\n"
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu, time.monotonic() - wall


def measure(root: Path, state: str) -> None:
    events = ("UserPromptSubmit", "Stop")
    tries = [[timed(root, event, f"{state} {n}") for event in events] for n in range(TRIES)]
    for event, times in zip(events, zip(*tries, strict=True), strict=True):
        cpu, wall = map(median, zip(*times, strict=True))
        print(f"{event}, {state}: {cpu:.2f} s of CPU, {wall:.2f} s of wall time")


with TemporaryDirectory() as folder:
    root = Path(folder)
    for n in range(FILES):
        (root / f"p{n % 100}").mkdir(exist_ok=True)
        (root / f"p{n % 100}/m{n}.py").write_text(f"N = {n}\n" * 100)
    time.sleep(1)  # git reads again each file that is as new as its index.
    for words in ("init -q", "add .", "-c user.name=a -c user.email=a@b -c gc.auto=0 commit -qm Start"):
        subprocess.run(["git", *words.split()], cwd=root, check=True)
    measure(root, "all committed")
    (root / "p0/m0.py").write_text("N = 1\n")
    measure(root, "one file uncommitted")
