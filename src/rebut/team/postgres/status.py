"""What holds for the whole team: its settings, its repositories, its workers and its queue."""

from datetime import timedelta
from typing import Any, NamedTuple

from psycopg.types.json import Jsonb

from rebut.team.postgres.database import Database

_ALIVE_FOR = timedelta(seconds=20)


class Repository(NamedTuple):
    name: str
    awaiting_decision: int
    unfinished: int


def setting(database: Database, name: str) -> dict[str, Any]:
    rows = database.rows("SELECT value FROM rebut_settings WHERE name = %s", name)
    return dict(rows[0][0]) if rows else {}


def set_setting(database: Database, name: str, value: dict[str, Any]) -> None:
    upsert = (
        "INSERT INTO rebut_settings VALUES (%s, %s) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
    )
    database.rows(upsert, name, Jsonb(value))


def repositories(database: Database) -> list[Repository]:
    counted = "SELECT count(*) FROM rebut_debates WHERE repository = name AND"
    columns = f"name, ({counted} awaits_decision), ({counted} NOT ended)"
    query = f"SELECT {columns} FROM rebut_repositories ORDER BY name"
    return [Repository(*row) for row in database.rows(query)]


def live_workers(database: Database) -> int:
    query = "SELECT count(*) FROM procrastinate_workers WHERE last_heartbeat > now() - %s"
    return int(database.rows(query, _ALIVE_FOR)[0][0])


def jobs(database: Database) -> tuple[int, int]:
    """How many wait for a worker, and how many have one."""
    counts = dict(database.rows("SELECT status::text, count(*) FROM procrastinate_jobs GROUP BY status"))
    return counts.get("todo", 0), counts.get("doing", 0)
