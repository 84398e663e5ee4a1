"""Answers that are not yet in the log: an agent's finished call, and an open seat's unchecked turn."""

import json
from typing import Any

from rebut.team.postgres.database import Connection, Database
from rebut.team.postgres.listener import CHANNEL, topic_of
from rebut.team.postgres.queue import TURNS, Job, enqueue, finish

Json = dict[str, Any]

_DEBATE = "FROM rebut_debates WHERE repository = %s AND id = %s"


class PendingTurns:
    def __init__(self, database: Database, repository: str, debate: str) -> None:
        self._database, self._place = database, (repository, debate)

    def keep_reply(self, job: Job, seat: str, reply: Json) -> None:
        """A worker that was taken over keeps nothing: it could overwrite a later reply."""
        insert = f"INSERT INTO rebut_replies SELECT number, %s, %s {_DEBATE} AND job = %s"
        update = "ON CONFLICT (debate, seat) DO UPDATE SET reply = excluded.reply"
        self._database.rows(f"{insert} {update}", seat, json.dumps(reply), *self._place, job.id)

    def reply(self, seat: str) -> Json | None:
        return self._value("reply FROM rebut_replies WHERE seat = %s", seat)

    def submit(self, key: str, request: Json) -> None:
        """Does nothing for a key that it has had, so a client may send it again."""

        def work(db: Connection) -> None:
            db.execute("DELETE FROM rebut_submissions WHERE created < now() - interval '1 day'")
            insert = f"INSERT INTO rebut_submissions SELECT number, %s, %s {_DEBATE} ON CONFLICT DO NOTHING"
            if db.execute(insert, (key, json.dumps(request), *self._place)).rowcount:
                enqueue(db, Job(TURNS, *self._place, submission=key))

        self._database.transact(work)

    def request(self, key: str) -> Json | None:
        return self._value("request FROM rebut_submissions WHERE key = %s", key)

    def answer(self, job: Job, receipt: Json) -> None:
        def work(db: Connection) -> None:
            if finish(db, job):
                update = "UPDATE rebut_submissions SET receipt = %s WHERE key = %s"
                values = (json.dumps(receipt), job.submission, *self._place)
                db.execute(f"{update} AND debate = (SELECT number {_DEBATE})", values)
                db.execute("SELECT pg_notify(%s, %s)", (CHANNEL, topic_of(*self._place)))

        self._database.transact(work)

    def receipt(self, key: str) -> Json | None:
        return self._value("receipt FROM rebut_submissions WHERE key = %s", key)

    def _value(self, query: str, name: str) -> Json | None:
        rows = self._database.rows(
            f"SELECT {query} AND debate = (SELECT number {_DEBATE})", name, *self._place
        )
        return next((json.loads(text) for (text,) in rows if text), None)
