"""What a repeated run costs in a project of your own, beside a warm run outside the sandbox.

Run it with `python benchmarks/projects.py FOLDER COMMAND`. It exits 1 if the target is missed.
"""

import asyncio
import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from rebut import config
from rebut.core.steps import Access
from rebut.git.frozen import Trees
from rebut.sandbox import find_sandbox, survey

REPEATS = 5
FACTOR, ALLOWANCE = 1.5, 0.3


def outside(root: Path, command: str) -> float:
    start = time.perf_counter()
    subprocess.run(["bash", "-c", command], cwd=root, check=True, capture_output=True)
    return time.perf_counter() - start


async def measure(name: str, root: Path, command: str) -> bool:
    os.environ["REBUT_SANDBOX"] = name
    with closing(await find_sandbox(root, settings=config.load(Trees(root)).run)) as sandbox:
        view = sandbox.workspace(Access.RUN, Trees(root).freeze())
        bare, inside = [], []
        # In turns, so that a change in the machine's load falls on both.
        for _ in range(1 + REPEATS):
            bare.append(outside(root, command))
            start = time.perf_counter()
            done = await view.run(command, timeout=sandbox.guard_seconds)
            inside.append(time.perf_counter() - start)
            if done.status != 0:
                print(f"{name}: it fails here. {done.limits.loopback_advice or done.output[-500:]}")
                return not done.limits.loopback
    warm, repeated = median(bare[1:]), median(inside[1:])
    target = FACTOR * warm + ALLOWANCE
    print(
        f"{name}: outside {warm:.2f} s, first run {inside[0]:.2f} s, repeated {repeated:.2f} s, "
        f"target {target:.2f} s: {'met' if repeated <= target else 'MISSED'}"
    )
    return repeated <= target


async def main(root: Path, command: str) -> bool:
    met = [await measure(probe.name, root, command) for probe in await survey(root) if probe.works]
    return bool(met) and all(met)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.exit(0 if asyncio.run(main(Path(sys.argv[1]).resolve(), sys.argv[2])) else 1)
