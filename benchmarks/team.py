"""What a team's workers and page can do: a real Postgres, server and workers, with agents that take 1 s.

Run it with `python benchmarks/team.py`. It needs PostgreSQL's `initdb`, and exits 1 if a target is missed.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import duels, reviews
from support.checkouts import write
from support.command import eventually
from support.postgres import Postgres
from support.team import Team, proves_the_bug

import rebut
from rebut.team.database import Database
from rebut.team.tokens import Tokens

AGENT_SECONDS = 1.0
DEBATES_A_PLACE = 3
REPEATS = 9

COPY_DEBATES = """
INSERT INTO rebut_debates (
    repository, id, length, summary, format, key, lineage, record, stage, flags, words, ended, awaits_decision
)
SELECT repository, id || '-' || n, length, replace(summary, id, id || '-' || n), format,
    sha256(key || n::text::bytea), sha256(lineage || n::text::bytea), sha256(n::text::bytea),
    stage, flags, words || ' ' || n, ended, n %% 500 = 0
FROM rebut_debates, generate_series(1, %s) AS n WHERE id = %s
"""
COPY_EVENTS = """
INSERT INTO rebut_events SELECT copy.number, sequence, kind, body
FROM rebut_debates AS copy, rebut_events JOIN rebut_debates AS original ON debate = original.number
WHERE original.id = %s AND copy.id LIKE original.id || '-%%'
"""


class Bench:
    def __init__(self, team: Team, root: Path, concurrency: int) -> None:
        self.team, self.root, self.concurrency = team, root, concurrency
        self.topics = iter(range(10**9))
        self.first_calls: dict[str, float] = {}
        team.answer = self.answer

    def answer(self, brief):
        self.first_calls.setdefault(brief.debate, time.time())
        time.sleep(AGENT_SECONDS)
        return proves_the_bug(brief)

    def add_workers(self, count: int) -> None:
        for _ in range(count):
            self.team.start_worker("--concurrency", self.concurrency)

    def duel(self, _: object = None) -> str:
        return rebut.duel(self.root / "plan.md", topic=f"Topic {next(self.topics)}", detach=True).id

    def drain(self) -> None:
        while self.team.rows("SELECT 1 FROM procrastinate_jobs LIMIT 1"):
            time.sleep(0.25)

    def time_of(self, kind: str, id: str) -> float:
        query = "SELECT body::json->>'at' FROM rebut_events JOIN rebut_debates ON debate = number"
        [(at,)] = self.team.rows(f"{query} WHERE kind = %s AND id = %s", kind, id)
        return datetime.fromisoformat(at).timestamp()

    def debates_a_minute(self) -> tuple[float, float]:
        """With the processor time that each call took in the workers and their agents."""
        before = self.worker_seconds()
        ids = [self.duel() for _ in range(DEBATES_A_PLACE * self.concurrency * len(self.team.workers))]
        self.drain()
        assert self.team.rows("SELECT count(*) FROM rebut_debates WHERE NOT ended") == [(0,)]
        seconds = max(self.time_of("Closed", id) for id in ids) - self.time_of("DuelOpened", ids[0])
        return 60 * len(ids) / seconds, (self.worker_seconds() - before) / (6 * len(ids))

    def seconds_to_start(self) -> float:
        """From the opening of a debate until its first agent has started and read its brief."""
        id = self.duel()
        called = eventually(lambda: self.first_calls.get(id))
        self.drain()
        return called - self.time_of("DuelOpened", id)

    def worker_seconds(self) -> float:
        stats = (Path(f"/proc/{worker.pid}/stat").read_text().split() for worker in self.team.workers)
        return sum(int(ticks) for stat in stats for ticks in stat[13:17]) / os.sysconf("SC_CLK_TCK")

    def worker_megabytes(self) -> float:
        texts = (Path(f"/proc/{worker.pid}/status").read_text() for worker in self.team.workers)
        return max(int(re.search(r"VmRSS:\s*(\d+)", text)[1]) for text in texts) / 1024

    def page_milliseconds(self, stored: int, token: str) -> dict[str, float]:
        id = rebut.verify(None, ["shop.py"], root=self.root).id
        self.team.rows(COPY_DEBATES, stored, id)
        self.team.rows(COPY_EVENTS, id)
        self.team.rows("VACUUM ANALYZE")
        with Database(self.team.database) as database:
            session = Tokens(database).log_in(Tokens(database).with_secret(token))
        paths = {
            "the list": "/r/shop/",
            "a card": f"/r/shop/?task_id={id}-{{}}",
            "a search that finds nothing": "/r/shop/?q=nowhere",
            "the repositories": "/",
        }

        def timed(path: str) -> float:
            began = time.perf_counter()
            assert self.team.request("GET", path, Cookie=f"rebut_session={session}")[0] == 200
            return 1000 * (time.perf_counter() - began)

        return {
            name: median(timed(path.format(stored - n)) for n in range(REPEATS))
            for name, path in paths.items()
        }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--concurrency", type=int, default=4, help="debates at a time in each worker")
    parser.add_argument("--stored", type=int, default=100_000, help="debates behind the page")
    given = parser.parse_args()
    met = []

    def report(name: str, figure: float, unit: str, is_met: bool | None = None) -> None:
        met.append(is_met is not False)
        print(f"{name}: {figure:,.2f} {unit}{' (target missed)' * (is_met is False)}", flush=True)

    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres(durable=True) as postgres,
        Team(postgres.new_database(), Path(folder, "team")) as team,
    ):
        root = write(Path(folder, "shop"), {"plan.md": duels.PLAN, "shop.py": reviews.BUGGY})
        os.chdir(root)
        os.environ.update(
            REBUT_SERVER=team.url, REBUT_TOKEN=(token := team.token("bench")), REBUT_REPOSITORY="shop"
        )
        bench = Bench(team, root, given.concurrency)
        team.start_server()
        bench.add_workers(1)
        report("A worker that has just started", size := bench.worker_megabytes(), "MB", size < 120)
        report(
            "A job starts after, at worst of 3",
            wait := max(bench.seconds_to_start() for _ in range(3)),
            "s",
            wait < 1,
        )
        one, _ = bench.debates_a_minute()
        report("One worker", one, "duels a minute")
        bench.add_workers(3)
        four, busy = bench.debates_a_minute()
        report("Four workers", four, "duels a minute")
        report("Four against one", four / one, "times", four / one >= 3.2)
        report("A call takes of a worker and its agent", 1000 * busy, "ms of processor time")
        report("A worker that is idle again", size := bench.worker_megabytes(), "MB", size < 120)
        own = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'rebut'"
        report("The server and four workers hold", team.rows(own)[0][0], "connections")
        for name, took in bench.page_milliseconds(given.stored, token).items():
            has_target = name in ("the list", "a card")
            report(f"With {given.stored:,} debates, {name}", took, "ms", took < 200 if has_target else None)
        report("The database", team.rows("SELECT pg_database_size(current_database())")[0][0] / 1e6, "MB")
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
