"""procrastinate's queue.

Its statements are run on rebut's connections, so that a job changes in the same transaction as its debate.
Its own worker is not used, since that stops its heartbeat on SIGTERM and after a database restart, and other
workers would then take over turns that are still under way.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from procrastinate import App, SyncPsycopgConnector
from procrastinate.sql import queries
from psycopg.errors import IntegrityError
from psycopg.rows import dict_row

from rebut.core.events import Spent
from rebut.team.postgres.database import Connection, Database

DEBATES, TURNS = "debates", "turns"
"""The two queues: "run this debate", and "check this open seat's turn"."""

MOST_TRIES = 5

_ALONE_AFTER_TRIES = 3
_DAY = 86_400
# A call that was paid for is no progress until its turn is in the log.
_PROGRESS = "SELECT coalesce(max(sequence), 0) FROM rebut_events WHERE debate = %s AND kind <> %s"

_app = App(connector=SyncPsycopgConnector())


@dataclass(frozen=True)
class Job:
    queue: str
    repository: str
    debate: str
    submission: str = ""
    tries: int = 0
    """How many workers in a row were lost with it while the debate stood at `progress`."""
    progress: int = 0
    id: int = field(default=0, compare=False)

    @classmethod
    def of(cls, row: dict[str, Any]) -> Self:
        return cls(row["queue_name"], **row["args"], id=row["id"])


def enqueue(db: Connection, job: Job) -> int:
    deferrer = _app.configure_task(
        job.queue,
        queue=job.queue,
        connection=db,
        priority=min(job.tries, 1),
        # Jobs that may be what kills the workers run one at a time, so that no other is given up.
        lock="suspected" if job.tries >= _ALONE_AFTER_TRIES else None,
    )
    return deferrer.defer(**{name: v for name, v in vars(job).items() if name not in ("queue", "id")})


def finish(db: Connection, job: Job) -> bool:
    """False if someone else has already done so."""
    if is_there := db.execute(
        "SELECT 1 FROM procrastinate_jobs WHERE id = %s FOR UPDATE", (job.id,)
    ).rowcount:
        db.execute(queries["finish_job"], {"job_id": job.id, "status": "succeeded", "delete_job": True})
    return bool(is_there)


def is_held(db: Connection, job: Job) -> bool:
    """And it stays so until the transaction ends."""
    return bool(db.execute("SELECT 1 FROM procrastinate_jobs WHERE id = %s FOR SHARE", (job.id,)).rowcount)


class Queue:
    """One worker's view of the queue."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._ask("prune_stalled_workers", seconds_since_heartbeat=_DAY)
        self._register()

    def beat(self) -> list[Job]:
        """Say that this worker lives, and give the jobs that are still its own."""
        if not self._database.rows("SELECT 1 FROM procrastinate_workers WHERE id = %s", self._worker):
            self._register()
        self._ask("update_heartbeat", worker_id=self._worker)
        own = "SELECT queue_name, args, id FROM procrastinate_jobs WHERE worker_id = %s AND status = 'doing'"
        return [Job(queue, **args, id=id) for queue, args, id in self._database.rows(own, self._worker)]

    def fetch(self, queues: Sequence[str]) -> Job | None:
        try:
            [row] = self._ask("fetch_job", queues=list(queues), worker_id=self._worker)
        except IntegrityError:
            return None  # Another worker took a suspected job at the same instant.
        return None if row["id"] is None else Job.of(row)

    def stalled(self, seconds: float) -> list[Job]:
        """The jobs of workers that have been silent for so long. After a restart, all get time to speak."""
        settled = "SELECT 1 WHERE pg_postmaster_start_time() < now() - make_interval(secs => %s)"
        if not self._database.rows(settled, seconds / 2):
            return []
        rows = self._ask(
            "select_stalled_jobs_by_heartbeat", seconds_since_heartbeat=seconds, queue=None, task_name=None
        )
        return list(map(Job.of, rows))

    def release(self, job: Job, length: int) -> bool:
        """End a job, unless its debate has grown past `length` events and so may have more to do."""

        def work(db: Connection) -> bool:
            found = _locked(db, job)
            if found and found[1] != length:
                return False
            if found:
                db.execute("UPDATE rebut_debates SET job = NULL WHERE number = %s", (found[0],))
                db.execute("DELETE FROM rebut_replies WHERE debate = %s", (found[0],))
            finish(db, job)
            return True

        return self._database.transact(work)

    def hand_on(self, job: Job, *, is_lost: bool) -> None:
        """Put a new job in this one's place. The new id fences off a worker that comes back with the old."""

        def work(db: Connection) -> None:
            found = _locked(db, job)
            if not finish(db, job) or not (found or job.submission):
                return
            [(progress,)] = db.execute(_PROGRESS, (found[0] if found else None, Spent.stored_as))
            tries = (job.tries if progress == job.progress else 0) + is_lost
            # Past this, not even the cause could be logged, as when the debate's events cannot be read.
            id = None if tries > 2 * MOST_TRIES else enqueue(db, replace(job, tries=tries, progress=progress))
            if found:
                db.execute("UPDATE rebut_debates SET job = %s WHERE number = %s", (id, found[0]))

        self._database.transact(work)

    def leave(self) -> None:
        self._ask("unregister_worker", worker_id=self._worker)

    def _register(self) -> None:
        self._worker: int = self._ask("register_worker")[0]["worker_id"]

    def _ask(self, query: str, **values: object) -> list[dict[str, Any]]:
        return self._database.transact(
            lambda db: db.cursor(row_factory=dict_row).execute(queries[query], values).fetchall()
        )


def _locked(db: Connection, job: Job) -> tuple[int, int] | None:
    """The number and length of the job's debate, if this is still the job that may run it."""
    return db.execute(
        "SELECT number, length FROM rebut_debates WHERE repository = %s AND id = %s AND job = %s FOR UPDATE",
        (job.repository, job.debate, job.id),
    ).fetchone()
