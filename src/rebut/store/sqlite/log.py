"""The log: append-only events in SQLite. What `append` has returned from is on disk.

SQLite does not notice damage inside a value, so each is stored with a checksum.
"""

import json
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from rebut.errors import InputError, RebutError
from rebut.files import STATE_FOLDER, keep_aside
from rebut.store.sqlite.changes import announce
from rebut.store.sqlite.locks import Locks
from rebut.store.summary import Summary

FORMAT_VERSION = 1

# WAL comes last: on a full disk, tables that were still in it would be lost with no error.
_SCHEMA = f"""
BEGIN;
CREATE TABLE debates (
    id TEXT PRIMARY KEY, length INTEGER NOT NULL, summary TEXT NOT NULL, checksum INTEGER NOT NULL,
    result TEXT, result_checksum INTEGER
);
CREATE TABLE events (
    debate TEXT NOT NULL, sequence INTEGER NOT NULL, kind TEXT NOT NULL, body TEXT NOT NULL,
    checksum INTEGER NOT NULL,
    PRIMARY KEY (debate, sequence)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
PRAGMA journal_mode = WAL;
"""
_BUSY_SECONDS = 30


class Row(NamedTuple):
    kind: str
    body: str


class Conflict(Exception):
    """Another writer came first."""


class Log:
    """Reading a project that has no log creates nothing."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.path = root / STATE_FOLDER / "log.db"
        self._connection: sqlite3.Connection | None = None

    def append(self, summary: Summary, after: int, rows: Sequence[Row]) -> None:
        """Add events to a debate that holds exactly `after` of them, or raise `Conflict`."""
        id, length, text = summary.id, after + len(rows), json.dumps(vars(summary))
        values = {"id": id, "after": after, "length": length, "summary": text, "sum": _sum(id, length, text)}
        claim = (
            "UPDATE debates SET length = :length, summary = :summary, checksum = :sum, result = NULL"
            " WHERE id = :id AND length = :after"
            if after
            else "INSERT OR IGNORE INTO debates VALUES (:id, :length, :summary, :sum, NULL, NULL)"
        )
        with self._transaction() as db:
            if not db.execute(claim, values).rowcount:
                raise Conflict
            numbered = ((id, sequence, *row) for sequence, row in enumerate(rows, after + 1))
            db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", ((*v, _sum(*v)) for v in numbered))

    def read(self, debate: str, after: int = 0) -> list[Row]:
        query = (
            "SELECT length, kind, body, events.checksum FROM debates"
            " LEFT JOIN events ON debate = id AND sequence > ? WHERE id = ? ORDER BY sequence"
        )
        found = self._select(query, after, debate)
        events = [(Row(kind, body), checksum) for _, kind, body, checksum in found if kind is not None]
        lost = found and found[0][0] not in ([after + len(events)] if events else range(after + 1))
        if lost or any(_sum(debate, n, *row) != stored for n, (row, stored) in enumerate(events, after + 1)):
            raise self.damaged(f"an event of {debate} is missing or changed")
        return [row for row, _ in events]

    def summaries(self, prefix: str = "") -> list[Summary]:
        """Of the debates whose ids start with `prefix`, oldest first."""
        rows = self._select(
            "SELECT id, length, summary, checksum FROM debates"
            " WHERE id >= ?1 AND id < ?1 || char(1114111) ORDER BY rowid",
            prefix,
        )
        if any(_sum(*values) != checksum for *values, checksum in rows):
            raise self.damaged("the summary of a debate has changed")
        if not prefix and self._hides_debates(len(rows)):
            raise self.damaged("its index of debates is broken")
        return [Summary(**json.loads(summary)) for _, _, summary, _ in rows]

    def keep_result(self, debate: str, length: int, result: dict[str, Any]) -> None:
        """Remember a result until the debate's next event."""
        with self._transaction() as db:
            update = "UPDATE debates SET result = ?, result_checksum = ? WHERE id = ? AND length = ?"
            db.execute(update, (text := json.dumps(result), _sum(text), debate, length))

    def kept_result(self, debate: str) -> dict[str, Any] | None:
        rows = self._select("SELECT result, result_checksum FROM debates WHERE id = ?", debate)
        return next((json.loads(text) for text, checksum in rows if _sum(text) == checksum), None)

    def delete(self, debate: str) -> None:
        with self._transaction() as db:
            db.execute("DELETE FROM events WHERE debate = ?", (debate,))
            db.execute("DELETE FROM debates WHERE id = ?", (debate,))

    def version(self) -> int:
        """Changes whenever another connection has written."""
        rows = self._select("PRAGMA data_version")
        return int(rows[0][0]) if rows else -1

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _hides_debates(self, indexed: int) -> bool:
        # Another writer can change the count too, so a difference only prompts the slow check.
        differs = self._select("SELECT count(*) FROM debates NOT INDEXED") not in ([], [(indexed,)])
        return differs and self._select("PRAGMA integrity_check(debates)") != [("ok",)]

    def _select(self, query: str, *values: object) -> list[Any]:
        if not (self._connection or self.path.exists()):
            return []
        with self._faults():
            return self._connected().execute(query, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._faults():
            if not (self._connection or self.path.exists()):
                self._create()
            with self._connected() as db:
                db.execute("BEGIN IMMEDIATE")
                yield db
        announce(self.path)

    def _create(self) -> None:
        # Built aside, so that no reader meets a log without its tables.
        with Locks(self._root).exclusive("log"):
            if not self.path.exists():
                draft = self.path.with_suffix(".new")
                for leftover in draft.parent.glob(f"{draft.name}*"):
                    leftover.unlink()
                db = sqlite3.connect(draft)
                try:
                    db.executescript(_SCHEMA)
                finally:
                    db.close()
                # What an earlier log has left must not be replayed onto this one.
                for orphan in self.path.parent.glob(f"{self.path.name}-*"):
                    keep_aside(orphan, "earlier")
                draft.replace(self.path)

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            # A reader of a WAL database needs to write beside it, unless told that nothing can change.
            settled = not os.access(self.path.parent, os.W_OK) and not Path(f"{self.path}-wal").exists()
            address = self.path.as_uri() + ("?immutable=1" if settled else "")
            db = sqlite3.connect(address, _BUSY_SECONDS, isolation_level=None, uri=True)
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                db.close()
                raise InputError(
                    f"{self.path} was written by a newer rebut (store format {version}; this one reads "
                    f"up to {FORMAT_VERSION}). Upgrade rebut."
                )
            db.execute("PRAGMA synchronous = FULL")
            self._connection = db
        return self._connection

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, UnicodeDecodeError, OSError) as error:
            name = getattr(error, "sqlite_errorname", "SQLITE_IOERR" if isinstance(error, OSError) else "")
            if name in ("", "SQLITE_ERROR", "SQLITE_NOTADB") or "CORRUPT" in name:
                raise self.damaged(str(error)) from None
            raise RebutError(
                f"Cannot use the log {self.path}: {error}. Check the folder's permissions and free space, "
                "then run the command again. No accepted turn was lost."
            ) from None

    def damaged(self, cause: str) -> RebutError:
        return RebutError(
            f"The log {self.path} is damaged ({cause}). Restore it from a backup, or move it aside to "
            "start afresh: the records stay readable."
        )


def _sum(*values: object) -> int:
    return zlib.crc32("\n".join(map(str, values)).encode())
