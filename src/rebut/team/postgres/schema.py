"""The tables. Each file in migrations/, and each of procrastinate's, is applied once and in order."""

from pathlib import Path
from typing import Any

import psycopg
from procrastinate.schema import SchemaManager

from rebut.errors import InputError

_OWN = Path(__file__).with_name("migrations")


def make_current(db: psycopg.Connection[Any]) -> None:
    """In one transaction under one lock, so any number of processes may start at once."""
    own = {f"rebut/{file.name}": file for file in sorted(_OWN.glob("*.sql"))}
    queue_files = sorted(Path(SchemaManager.get_migrations_path()).glob("*.sql"))
    queue = {f"procrastinate/{file.name}": file for file in queue_files}
    with db.transaction():
        db.execute("SELECT pg_advisory_xact_lock(hashtextextended('rebut schema', 0))")
        db.execute("CREATE TABLE IF NOT EXISTS rebut_migrations (name text PRIMARY KEY)")
        applied = {name for (name,) in db.execute("SELECT name FROM rebut_migrations")}
        if later := [name for name in applied if name.startswith("rebut/") and name not in own]:
            raise InputError(f"A newer rebut has migrated this database ({max(later)}). Upgrade rebut.")
        if not applied:
            db.execute(SchemaManager.get_schema())
        for name, file in (queue | own).items():
            if name not in applied:
                # A new database has just got procrastinate's latest schema whole.
                if applied or name in own:
                    db.execute(file.read_bytes())
                db.execute("INSERT INTO rebut_migrations VALUES (%s)", (name,))
