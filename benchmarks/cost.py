"""What a debate of each format costs, and how that grows with ten times the input.

Run it with `python benchmarks/cost.py`. Its agents are scripted and answer at once, so all the time is the
engine's. Tokens are rebut's own estimate, and leave out what an agent's tools and system prompt add.
It exits 1 if time or memory grows faster than the input.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import debates, duels, pairs, reviews
from support.agents import Scripted

import rebut
from rebut.core.answers import Refusal, parse
from rebut.formats.duel.turns import DuelTurn
from rebut.text.quoting import estimate_tokens

Work = Callable[[], object]


def project(scale: int = 1) -> Path:
    """A document of 20 KB and a change of 300 lines, times `scale`."""
    root = debates.prepare(Path(tempfile.mkdtemp(dir=".")).resolve())
    prose = (f"Step {n} moves the prices of region {n} into the new cache.\n" for n in range(350 * scale))
    code = (f"def price_{n}(amount):\n    return amount * {n}\n\n" for n in range(100 * scale))
    (root / "plan.md").write_text(duels.PLAN + "".join(prose))
    (root / "shop.py").write_text(reviews.BUGGY + "".join(code))
    return root


def costs(format: str) -> str:
    debates.begin(format, project())  # Imports are start-up, which benchmarks/engine.py measures.
    root, agent, began = project(), Scripted(debates.answer), time.perf_counter()
    debates.begin(format, root, agent)
    seconds = time.perf_counter() - began
    last: dict[str, str] = {}
    tokens = cached = 0
    for brief in agent.briefs:
        tokens += estimate_tokens(brief.prompt)
        cached += estimate_tokens(os.path.commonprefix([last.get(brief.seat, ""), brief.prompt]))  # noqa: RUF071
        last[brief.seat] = brief.prompt
    return f"{format:<12}{len(agent.briefs):>6}{tokens:>15,}{cached / tokens:>11.0%}{seconds:>12.2f} s"


def document(scale: int) -> Work:
    root = project(scale)
    return lambda: debates.begin("duel", root)


def change(scale: int) -> Work:
    root = project(scale)
    return lambda: debates.begin("verify", root, base="main")


def verify_rounds(scale: int) -> Work:
    def answer(brief: rebut.Brief) -> object:
        if brief.phase == "challenge":
            return reviews.responds("doubt", reviews.PROMISE, signoff=False)
        return debates.answer(brief, None)

    root = project()
    return lambda: debates.begin("verify", root, Scripted(answer), rounds=2 * scale)


def pair_rounds(scale: int) -> Work:
    root = project()
    return lambda: pairs.debate([debates.answer], [pairs.REJECT], root=root, max_rounds=scale)


def roundtable_rounds(scale: int) -> Work:
    root = project()
    return lambda: debates.begin("roundtable", root, rounds=2 * scale)


def many_debates(scale: int) -> Work:
    """One more duel, and a list, in a project that has many."""
    root = project()
    for _ in range(100 * scale):
        rebut.roundtable("Tabs or spaces?", ["ann"], root=root)
    return lambda: (debates.begin("duel", root), rebut.debates(root=root))


def awkward_text(scale: int) -> Work:
    """Inputs that make a careless parser backtrack."""
    root = project()
    texts = [piece * 5_000 * scale for piece in ('{"', "[", "`", "*", " ", "\n", "#", "<!--", "verdict: ")]

    def work() -> None:
        for number, text in enumerate(texts):
            rebut.show(pairs.foreign(root, f"awkward-{number}", [text]), root=root)
            (root / "plan.md").write_text(f"x{text}x")
            rebut.join(root / "plan.md", "Ann", again=True)
            try:
                parse(text, DuelTurn)
            except Refusal:
                continue

    return work


def spent(prepare: Callable[[int], Work], scale: int) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    prepare(1)()
    work, began = prepare(scale), time.perf_counter()
    work()
    seconds = time.perf_counter() - began
    return seconds, int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def growth(prepare: Callable[[int], Work]) -> bool:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        (seconds, memory), (later, more) = fresh.map(spent, [prepare] * 2, (1, 10))
    name = prepare.__name__.replace("_", " ")
    met = later <= 10 * seconds and more <= 10 * memory
    print(
        f"{name:<20}{seconds:6.2f} s to {later:6.2f} s ({later / seconds:4.1f}x), "
        f"{memory:.0f} MB to {more:.0f} MB{'' if met else '  MISSED'}"
    )
    return met


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print(f"{'format':<12}{'calls':>6}{'prompt tokens':>15}{'cacheable':>11}{'engine':>14}")
        print(*map(costs, debates.FORMATS), "\nAt ten times the input:", sep="\n")
        inputs = (document, change, verify_rounds, pair_rounds, roundtable_rounds, many_debates, awkward_text)
        sys.exit(0 if all([growth(prepare) for prepare in inputs]) else 1)  # noqa: C419
