"""The backend of one repository of a team."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

import psycopg

from rebut.store.protocols import Backend
from rebut.team.postgres.database import Connection, Database, DatabaseDown
from rebut.team.postgres.listener import PostgresNotifier
from rebut.team.postgres.log import PostgresLog
from rebut.team.transfer import GitObject, SharedTrees


def postgres_backend(
    database: Database, repository: str, root: Path, log: PostgresLog | None = None
) -> Backend:
    """`root` is a folder of this machine for the trees that are read here."""
    return Backend(
        log or PostgresLog(database, repository),
        PostgresLeases(database, repository),
        PostgresNotifier(database.listener, repository),
        SharedTrees(root, PostgresObjects(database, repository)),
    )


class PostgresLeases:
    """Advisory locks, which end with their connection. A debate's job holds all of its leases too."""

    def __init__(self, database: Database, repository: str) -> None:
        self._database, self._repository = database, repository

    def lease(self, debate: str, seat: str) -> AbstractContextManager[object] | None:
        with ExitStack() as stack:
            db, lock = stack.enter_context(self._session()), self._lock(debate, seat)
            if self.is_leased(debate, seat):
                return None
            [(is_taken,)] = db.execute("SELECT pg_try_advisory_lock(%s)", (lock,))
            return stack.pop_all() if is_taken else None

    def is_leased(self, debate: str, seat: str) -> bool:
        query = (
            "SELECT 1 WHERE EXISTS (SELECT FROM rebut_debates WHERE repository = %s AND id = %s AND job > 0)"
            " OR EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory'"
            " AND classid::bigint << 32 | objid::bigint = %s)"
        )
        return bool(self._database.rows(query, self._repository, debate, self._lock(debate, seat)))

    def has_runner(self, debate: str, needs: Sequence[str]) -> bool:
        """The append that makes work due also queues its job."""
        return True

    def let_runner_leave(self, debate: str) -> None:
        """There is no need to wait: a worker that is still leaving goes on with a debate that is resumed."""

    @contextmanager
    def exclusive(self, name: str) -> Iterator[None]:
        with self._session() as db:
            db.execute("SELECT pg_advisory_lock(%s)", (self._lock(name),))
            yield

    @contextmanager
    def _session(self) -> Iterator[Connection]:
        try:
            with self._database.connect() as db:
                yield db
                # Closing alone would free them only a moment later.
                db.execute("SELECT pg_advisory_unlock_all()")
        except psycopg.OperationalError as error:
            raise DatabaseDown(error) from None

    def _lock(self, *names: str) -> int:
        return int.from_bytes(sha256(repr((self._repository, *names)).encode()).digest()[:7])


class PostgresObjects:
    def __init__(self, database: Database, repository: str) -> None:
        self._database, self._repository = database, repository

    def sizes(self, ids: Sequence[str]) -> dict[str, int]:
        return dict(self._select("id, octet_length(data)", ids))

    def add(self, objects: Sequence[GitObject]) -> None:
        insert = "INSERT INTO rebut_objects VALUES (%s, %s, %s, %b) ON CONFLICT DO NOTHING"
        # In one order, so that two who upload the same tree cannot deadlock.
        rows = [(self._repository, *one) for one in sorted(objects)]
        self._database.transact(lambda db: db.cursor().executemany(insert, rows))

    def fetch(self, ids: Sequence[str]) -> list[GitObject]:
        return [GitObject(*row) for row in self._select("id, kind, data", ids)]

    def _select(self, columns: str, ids: Sequence[str]) -> list[Any]:
        query = f"SELECT {columns} FROM rebut_objects WHERE repository = %s AND id = ANY(%s::text[])"
        values = (self._repository, list(ids))
        return self._database.run(lambda db: db.execute(query, values, binary=True).fetchall())
