"""What a freeze and a sandboxed command cost in a repository of 10,000 files.

Run it with `python benchmarks/sandbox.py`. It exits 1 if a target is missed.
"""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import median

from rebut.core.steps import Access
from rebut.git.frozen import Trees
from rebut.sandbox import Program, find_sandbox, survey

FILES, LINES, REPEATS = 10_000, 80, 15
FREEZE_TARGET, OVERLAY_TARGET, COPY_TARGET = 1.0, 0.05, 0.15
COMMAND = "cat package0/module0.py"


def make_project(root: Path) -> None:
    for n in range(FILES):
        file = root / f"package{n % 200}" / f"module{n}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"value_{line} = compute({n}, {line})\n" for line in range(LINES)))
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com", "-c", "gc.auto=0"]
    # Packed, as a clone is, and as git itself packs a repository of this size.
    for command in (
        ["init", "-q"],
        ["add", "."],
        ["commit", "-qm", "Start"],
        ["repack", "-adq", "--window=0"],
    ):
        subprocess.run(["git", *identity, *command], cwd=root, check=True)
    (root / "package0" / "module0.py").write_text("uncommitted = True\n")
    (root / "node_modules" / "dependency").mkdir(parents=True)


async def seconds(work: Callable[[], Awaitable[object]], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        await work()
        times.append(time.perf_counter() - start)
    return median(times)


def report(label: str, took: float, target: float | None = None) -> bool:
    met = target is None or took <= target
    note = f"  target {target * 1000:.0f} ms: {'met' if met else 'MISSED'}" if target else ""
    print(f"{label:<48}{took * 1000:7.0f} ms{note}")
    return met


async def measure_freeze(label: str, root: Path) -> bool:
    async def first_freeze() -> None:
        shutil.rmtree(root / ".rebut", ignore_errors=True)
        Trees(root).freeze()

    return report(label, await seconds(first_freeze, 3), FREEZE_TARGET)


async def measure_sandbox(name: str, root: Path, bare: float) -> bool:
    os.environ["REBUT_SANDBOX"] = name
    report(f"{name}: probe", await seconds(lambda: find_sandbox(root), 5))
    sandbox = await find_sandbox(root)
    view, duel = sandbox.workspace(Access.RUN, Trees(root).freeze()), sandbox.workspace(Access.READ)

    async def command() -> None:
        assert (await view.run(COMMAND)).output == "uncommitted = True\n"

    overlay = name == "bubblewrap"
    report(f"{name}: launch of a duel seat", await seconds(lambda: duel.launch(Program(["true"])), REPEATS))
    report(f"{name}: first command on a tree, extra", await seconds(command, 1) - bare)
    later = await seconds(command, REPEATS) - bare
    sandbox.close()
    return report(f"{name}: each later command, extra", later, OVERLAY_TARGET if overlay else COPY_TARGET)


async def main(root: Path) -> bool:
    make_project(root)
    met = [await measure_freeze("first freeze", root)]

    async def bare_command() -> None:
        subprocess.run(["bash", "-c", COMMAND], cwd=root, check=True, capture_output=True)

    report("bare command", bare := await seconds(bare_command, REPEATS))
    met += [await measure_sandbox(probe.name, root, bare) for probe in await survey(root) if probe.works]
    shutil.rmtree(root / ".git")
    return all([*met, await measure_freeze("first freeze, outside git", root)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if asyncio.run(main(Path(folder).resolve())) else 1)
