"""Connections to Postgres, and what to do when one is lost."""

import time
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, Self, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool

from rebut.errors import InputError, RebutError
from rebut.team.postgres import schema
from rebut.team.postgres.listener import Listener

T = TypeVar("T")
Connection = psycopg.Connection[Any]

# So that a cut network is noticed in seconds, and not in the quarter of an hour that TCP allows.
_DEFAULTS = {
    "application_name": "rebut",
    "connect_timeout": 3,
    "tcp_user_timeout": 8_000,
    "keepalives_idle": 5,
    "keepalives_interval": 1,
    "keepalives_count": 3,
}
_POOL_SECONDS = 2.0
_PAUSE = 0.25
_CLOCK_SECONDS = 10.0


class DatabaseDown(RebutError):
    def __init__(self, cause: object) -> None:
        super().__init__(
            f"The database cannot be reached: {str(cause).splitlines()[0]}. Start it, and try again."
        )


class Database:
    """`patience` is how many seconds a call goes on trying while the database is away."""

    def __init__(self, url: str, *, connections: int = 10, patience: float = 1.0) -> None:
        try:
            self._settings: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url) | {"autocommit": True}
        except psycopg.ProgrammingError:
            # Not libpq's own words, which would repeat a password.
            raise InputError("--database is not a Postgres URL. Give postgresql://USER@HOST/NAME.") from None
        self._patience = patience
        try:
            with self.connect() as db:
                schema.make_current(db)
                self._set_clock(db)
        except psycopg.OperationalError as error:
            raise DatabaseDown(error) from None
        except psycopg.errors.InsufficientPrivilege as error:
            raise InputError(
                f"rebut cannot make its tables: {error.diag.message_primary}. Let this user own the database."
            ) from None
        self._pool = ConnectionPool(
            kwargs=self._settings,
            min_size=1,
            max_size=connections,
            configure=_configure,
            reconnect_timeout=_POOL_SECONDS,
            open=True,
        )
        self.listener = Listener(self.connect)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.listener.close()
        self._pool.close()

    def connect(self) -> Connection:
        """A connection outside the pool."""
        return psycopg.connect(**self._settings)

    def rows(self, query: str, *values: object) -> list[Any]:
        """One statement, which must bear being run twice."""

        def attempt(db: Connection) -> list[Any]:
            cursor = db.execute(query, values)
            return cursor.fetchall() if cursor.description else []

        return self.run(attempt)

    def transact(self, work: Callable[[Connection], T]) -> T:
        """`work` is run again after a lost connection, even if its commit had arrived."""

        def attempt(db: Connection) -> T:
            with db.transaction():
                return work(db)

        return self.run(attempt)

    def now(self) -> datetime:
        """The database's time, so that all machines agree on a deadline."""
        then, read_at = self._clock
        return (then + timedelta(seconds=time.monotonic() - read_at)).astimezone()

    def _set_clock(self, db: Connection) -> None:
        [(now,)] = db.execute("SELECT clock_timestamp()")
        self._clock: tuple[datetime, float] = now, time.monotonic()

    def run(self, work: Callable[[Connection], T]) -> T:
        """As `transact`, for a single statement."""
        end = None
        while True:
            try:
                with self._pool.connection(_POOL_SECONDS) as db:
                    if time.monotonic() - self._clock[1] > _CLOCK_SECONDS:
                        self._set_clock(db)
                    return work(db)
            except (psycopg.OperationalError, psycopg.errors.IdleInTransactionSessionTimeout) as error:
                if self._pool.closed or (end and time.monotonic() > end):
                    raise DatabaseDown(error) from None
                if end:
                    time.sleep(_PAUSE)
                else:
                    # What broke one connection has usually broken the idle ones too.
                    self._pool.drain()
                    end = time.monotonic() + self._patience


def _configure(db: Connection) -> None:
    # A frozen process must not keep a debate's row locked against the worker that takes over.
    db.execute("SET idle_in_transaction_session_timeout = '10s'")
