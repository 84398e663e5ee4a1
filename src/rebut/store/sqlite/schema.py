"""The log's tables, and the steps from each store format to the next.

A new event or optional field needs no step: see `rebut.store.codec`.
"""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from rebut.files import keep_aside

INDEXED = ("key", "lineage", "record", "stage")


def field(name: str) -> str:
    """A summary's field in SQL. An index serves only queries that spell it as the index does."""
    return f"json_extract(summary, '$.{name}')"


_STEPS = (
    (
        "CREATE TABLE debates (id TEXT PRIMARY KEY, length INTEGER NOT NULL, summary TEXT NOT NULL,"
        " checksum INTEGER NOT NULL, result TEXT, result_checksum INTEGER)",
        "CREATE TABLE events (debate TEXT NOT NULL, sequence INTEGER NOT NULL, kind TEXT NOT NULL,"
        " body TEXT NOT NULL, checksum INTEGER NOT NULL, PRIMARY KEY (debate, sequence))",
    ),
    (
        *(f"CREATE INDEX debates_by_{name} ON debates ({field(name)})" for name in INDEXED),
        # These do not name the release that worked them out.
        "UPDATE debates SET result = NULL, result_checksum = NULL",
    ),
)
FORMAT_VERSION = len(_STEPS)


def version_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def create(path: Path) -> None:
    """Built aside, so that no reader meets a log without its tables. The caller holds the log's lock."""
    draft = _fresh(path.with_suffix(".new"))
    with closing(sqlite3.connect(draft, isolation_level=None)) as db:
        _take_steps(db)
        # WAL comes last: on a full disk, tables that were still in it would be lost with no error.
        db.execute("PRAGMA journal_mode = WAL")
    # What an earlier log has left must not be replayed onto this one.
    for orphan in path.parent.glob(f"{path.name}-*"):
        keep_aside(orphan, "earlier")
    draft.replace(path)


def migrate(db: sqlite3.Connection, path: Path) -> None:
    """In one transaction, with a copy beside the log until it is done. The caller holds the log's lock."""
    if version_of(db) < FORMAT_VERSION:
        draft = _fresh(path.with_suffix(".new"))
        db.execute("VACUUM INTO ?", (str(draft),))
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(copy_of(path))
        _take_steps(db)
    copy_of(path).unlink(missing_ok=True)


def copy_of(path: Path) -> Path:
    return path.with_name("log.before-migration.db")


def _take_steps(db: sqlite3.Connection) -> None:
    with db:
        db.execute("BEGIN IMMEDIATE")
        for step in _STEPS[version_of(db) :]:
            for statement in step:
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _fresh(draft: Path) -> Path:
    for leftover in draft.parent.glob(f"{draft.name}*"):
        leftover.unlink()
    return draft
