"""One repository's debates in Postgres. An append also queues the work that it makes due."""

import json
from collections.abc import Callable, Mapping, Sequence
from hashlib import sha256
from itertools import count
from typing import Any, Unpack

from psycopg.types.json import Jsonb

from rebut.errors import RebutError
from rebut.store.protocols import RELEASE, Conflict, Query, Row, Summary
from rebut.team.postgres import spend
from rebut.team.postgres.database import Connection, Database
from rebut.team.postgres.listener import CHANNEL, topic_of
from rebut.team.postgres.queue import DEBATES, Job, enqueue, is_held

_INDEXED = ("format", "key", "lineage", "record", "stage")
_STATES = {"decision": "awaits_decision", "unfinished": "NOT ended", "ended": "ended"}
_THE_DEBATE = "repository = %s AND id = %s"


class TakenOver(Exception):
    """The job is no longer the one that may run its debate. No `RebutError`, which a runner would log."""


class PostgresLog:
    """With a `job`, it appends only while that job is this worker's. `orders` go with an append."""

    writable = True

    def __init__(
        self,
        database: Database,
        repository: str,
        *,
        awaits_decision: Callable[[Summary], bool] = lambda _: False,
        job: Job | None = None,
        orders: Mapping[str, Any] | None = None,
    ) -> None:
        self._database, self._repository = database, repository
        self._awaits_decision, self._job, self._orders = awaits_decision, job, orders

    def append(self, summary: Summary, after: int, rows: Sequence[Row]) -> None:
        attempts = count()

        def work(db: Connection) -> None:
            is_retry = next(attempts) > 0
            if claimed := self._claim(db, summary, after, after + len(rows)):
                self._store(db, summary, *claimed, after, rows)
            # A commit can arrive although its answer is lost.
            elif not (is_retry and self._read(db, summary.id, after)[: len(rows)] == list(rows)):
                raise Conflict

        self._database.transact(work)

    def read(self, debate: str, after: int = 0) -> list[Row]:
        return self._database.run(lambda db: self._read(db, debate, after))

    def summary(self, debate: str) -> Summary | None:
        return next(iter(self._summaries("AND id = %s", debate)), None)

    def summaries(self, prefix: str = "", limit: int | None = None) -> list[Summary]:
        """With a `limit`, the newest so many."""
        starts = "AND id >= %s AND id < %s" if prefix else ""
        bounds = (prefix, f"{prefix}\U0010ffff") if prefix else ()
        # `+ 0` keeps the planner from reading the whole repository in order, in search of a rare prefix.
        order = "number + 0" if prefix else "number"
        return self._summaries(f"{starts} ORDER BY {order} DESC LIMIT %s", *bounds, limit)[::-1]

    def find(self, *, limit: int | None = None, **query: Unpack[Query]) -> list[Summary]:
        tests: dict[str, object] = {
            f"AND {name} = %s": _digest(query.get(name)) for name in _INDEXED if name in query
        }
        if "flag" in query:
            tests["AND flags @> %s::text[]"] = [query["flag"]]
        return self._summaries(f"{' '.join(tests)} ORDER BY number DESC LIMIT %s", *tests.values(), limit)

    def search(
        self, text: str, format: str | None, state: str | None, limit: int, offset: int
    ) -> list[Summary]:
        """As `Project.search`."""
        tests: list[tuple[str, object]] = [
            ("AND strpos(words, %s) > 0", word) for word in _words(text).split()
        ]
        tests += [("AND format = %s", _digest(format))] if format else []
        clauses = " ".join(test for test, _ in tests) + (f" AND {_STATES[state]}" if state else "")
        order = "ORDER BY awaits_decision DESC, number DESC LIMIT %s OFFSET %s"
        return self._summaries(f"{clauses} {order}", *(value for _, value in tests), limit, offset)

    def orders(self, debate: str) -> dict[str, Any]:
        query = f"SELECT orders FROM rebut_debates WHERE {_THE_DEBATE}"
        return next((orders for (orders,) in self._database.rows(query, self._repository, debate)), {})

    def keep_result(self, debate: str, length: int, result: dict[str, Any]) -> None:
        update = (
            f"UPDATE rebut_debates SET result = %s, result_release = %s WHERE {_THE_DEBATE} AND length = %s"
        )
        self._database.rows(update, json.dumps(result), RELEASE, self._repository, debate, length)

    def kept_result(self, debate: str) -> dict[str, Any] | None:
        query = f"SELECT result FROM rebut_debates WHERE {_THE_DEBATE} AND result_release = %s"
        rows = self._database.rows(query, self._repository, debate, RELEASE)
        return json.loads(rows[0][0]) if rows else None

    def delete(self, debate: str) -> None:
        self._database.rows(f"DELETE FROM rebut_debates WHERE {_THE_DEBATE}", self._repository, debate)

    def damaged(self, cause: str) -> RebutError:
        return RebutError(f"The team's log is damaged ({cause}). Restore the database from a backup.")

    def close(self) -> None:
        """The connections are the whole process's."""

    def _claim(
        self, db: Connection, summary: Summary, after: int, length: int
    ) -> tuple[int, int | None] | None:
        """Write the debate's own row, and give its number and job; None if it is not at `after` events."""
        columns: dict[str, object] = {name: _digest(getattr(summary, name)) for name in _INDEXED} | {
            "length": length,
            "summary": json.dumps(vars(summary)),
            "flags": [name for name, value in summary.headline.items() if value],
            "words": _words(f"{summary.id} {summary.title} {summary.outcome or ''}"),
            "ended": summary.outcome is not None,
            "awaits_decision": self._awaits_decision(summary),
            "result": None,
            "result_release": None,
        }
        columns |= {} if self._orders is None else {"orders": Jsonb(self._orders)}
        names, places = ", ".join(columns), ", ".join(["%s"] * len(columns))
        values = (*columns.values(), self._repository, summary.id)
        if after:
            update = f"UPDATE rebut_debates SET ({names}) = ({places}) WHERE {_THE_DEBATE} AND length = %s"
            return db.execute(f"{update} RETURNING number, job", (*values, after)).fetchone()
        db.execute("INSERT INTO rebut_repositories VALUES (%s) ON CONFLICT DO NOTHING", (self._repository,))
        insert = f"INSERT INTO rebut_debates ({names}, repository, id) VALUES ({places}, %s, %s)"
        return db.execute(f"{insert} ON CONFLICT DO NOTHING RETURNING number, job", values).fetchone()

    def _store(
        self, db: Connection, summary: Summary, number: int, job: int | None, after: int, rows: Sequence[Row]
    ) -> None:
        if (own := self._job) and not (is_held(db, own) if own.submission else own.id == job):
            raise TakenOver
        db.execute(
            "INSERT INTO rebut_events SELECT %s, %s + place, kind, body"
            " FROM unnest(%s::text[], %s::text[]) WITH ORDINALITY AS added (kind, body, place)",
            (number, after, [row.kind for row in rows], [row.body for row in rows]),
        )
        if job is None and summary.needs_runner:
            job = enqueue(db, Job(DEBATES, self._repository, summary.id))
            db.execute("UPDATE rebut_debates SET job = %s WHERE number = %s", (job, number))
        db.execute("SELECT pg_notify(%s, %s)", (CHANNEL, topic_of(self._repository, summary.id)))
        spend.add(db, self._repository, rows)

    def _read(self, db: Connection, debate: str, after: int) -> list[Row]:
        query = (
            "SELECT kind, body FROM rebut_events JOIN rebut_debates ON debate = number"
            f" WHERE {_THE_DEBATE} AND sequence > %s ORDER BY sequence"
        )
        return [Row(*row) for row in db.execute(query, (self._repository, debate, after))]

    def _summaries(self, clauses: str, *values: object) -> list[Summary]:
        query = f"SELECT summary FROM rebut_debates WHERE repository = %s {clauses}"
        return [
            Summary.of(json.loads(text)) for (text,) in self._database.rows(query, self._repository, *values)
        ]


def _digest(value: object) -> bytes | None:
    return None if value is None else sha256(json.dumps(value).encode()).digest()[:16]


def _words(text: str) -> str:
    return text.casefold().replace("\0", " ").encode(errors="replace").decode()
