"""The debates of one repository on a team's server."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from rebut.errors import RebutError
from rebut.store.protocols import Query, Row, Summary
from rebut.team.remote_server import Server

WITHHELD = "Withheld"
"""What the server sends in place of an event of a blind phase."""

_REMEMBERED = 64


class RemoteLog:
    """With a `seat`, it reads what that open seat may see."""

    writable = True

    def __init__(self, server: Server, seat: str | None = None) -> None:
        self._server, self._seat = server, seat
        self._rows: dict[str, list[Row]] = {}
        self._remembering = threading.Lock()
        self.seen: dict[str, Summary] = {}
        """The summaries that were last fetched."""
        self.orders: dict[str, Mapping[str, Any]] = {}
        """What goes with the next append to each debate, for the worker that takes it."""

    def append(self, summary: Summary, after: int, rows: Sequence[Row]) -> None:
        request = {
            "format": summary.format,
            "after": after,
            "events": rows,
            "orders": self.orders.get(summary.id),
        }
        self._server.ask("POST", f"debates/{summary.id}/events", request)
        self.orders.pop(summary.id, None)

    def read(self, debate: str, after: int = 0) -> list[Row]:
        known = self._rows.get(debate, [])
        settled = next((place for place, row in enumerate(known) if row.kind == WITHHELD), len(known))
        # The overlap of one row tells a debate from a deleted one of the same id.
        start = max(settled - 1, 0)
        rows = known[:start] + self._fetch(debate, start)
        if rows[:settled] != known[:settled]:
            rows = self._fetch(debate, 0)
        with self._remembering:
            self._rows.pop(debate, None)
            self._rows[debate] = rows
            if len(self._rows) > _REMEMBERED:
                del self._rows[next(iter(self._rows))]
        # Once a blind phase is over its events appear, and the reader must begin again.
        return rows[after:] if rows[:after] == known[:after] else []

    def wait(self, debate: str, seconds: float) -> None:
        """Until the debate has more events than were last read."""
        self._server.ask("GET", f"debates/{debate}/news", after=len(self._rows.get(debate, ())), wait=seconds)

    def summary(self, debate: str) -> Summary | None:
        return next(iter(self._summaries({"id": debate})), None)

    def summaries(self, prefix: str = "") -> list[Summary]:
        return self._summaries({"prefix": prefix})

    def find(self, *, limit: int | None = None, **query: Unpack[Query]) -> list[Summary]:
        return self._summaries({"query": query, "limit": limit})

    def keep_result(self, debate: str, length: int, result: dict[str, Any]) -> None:
        """A result names this machine's files, so none is kept on the server."""

    def kept_result(self, debate: str) -> dict[str, Any] | None:
        return None

    def delete(self, debate: str) -> None:
        self._server.ask("DELETE", f"debates/{debate}")

    def damaged(self, cause: str) -> RebutError:
        return RebutError(
            f"The log on {self._server.url} is damaged ({cause}). Tell whoever runs the server."
        )

    def close(self) -> None:
        pass

    def _fetch(self, debate: str, after: int) -> list[Row]:
        answer = self._server.ask("GET", f"debates/{debate}/events", after=after, seat=self._seat)
        return [Row(*row) for row in answer["events"]]

    def _summaries(self, request: dict[str, Any]) -> list[Summary]:
        found = list(map(Summary.of, self._server.ask("POST", "summaries", request)["summaries"]))
        self.seen |= {summary.id: summary for summary in found}
        return found
