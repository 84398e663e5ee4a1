"""The backend of a project that has a team's server. What cannot run there, such as a pair, stays local."""

import json
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar, Unpack

from rebut.errors import RebutError
from rebut.store.protocols import Backend, EventStore, Query, Row, Summary
from rebut.team.remote_log import RemoteLog
from rebut.team.remote_server import LONGEST_WAIT, Server
from rebut.team.transfer import GitObject, LocalObjects, ObjectStore, SharedTrees, pack, unpack

T = TypeVar("T")

# A deadline that has passed by this machine's clock, but not yet by the server's, must not cause a flood.
_SHORTEST_WAIT = 0.2


class Team:
    """The log, leases and notifier of `backend`. It sends each call to where its debate is kept."""

    def __init__(
        self,
        root: Path,
        local: Backend,
        server: Server,
        is_shared: Callable[[str], bool],
        seat: str | None = None,
    ) -> None:
        self.server, self.remote = server, RemoteLog(server, seat)
        self._root, self._local, self.is_shared = root, local, is_shared
        self.trees = TeamTrees(root, RemoteObjects(server))
        self.backend = Backend(self, self, self, self.trees)

    def as_seat(self, seat: str) -> "Team":
        return Team(self._root, self._local, self.server, self.is_shared, seat)

    def holds(self, debate: str) -> bool:
        return self._local.log.summary(debate) is None

    # The log.

    @property
    def writable(self) -> bool:
        return self._local.log.writable or not self._local.log.find(limit=1)

    def append(self, summary: Summary, after: int, rows: Sequence[Row]) -> None:
        log = self._log(summary.id) if after or self.is_shared(summary.format) else self._local.log
        log.append(summary, after, rows)

    def read(self, debate: str, after: int = 0) -> list[Row]:
        return self._log(debate).read(debate, after)

    def summary(self, debate: str) -> Summary | None:
        return self._local.log.summary(debate) or self.remote.summary(debate)

    def summaries(self, prefix: str = "") -> list[Summary]:
        local = self._local.log.summaries(prefix)
        if prefix in (ids := {summary.id for summary in local}):
            return local
        return [*local, *(summary for summary in self.remote.summaries(prefix) if summary.id not in ids)]

    def find(self, *, limit: int | None = None, **query: Unpack[Query]) -> list[Summary]:
        if "format" in query:
            return (self.remote if self.is_shared(query["format"]) else self._local.log).find(
                limit=limit, **query
            )
        return self._local.log.find(limit=limit, **query) or self.remote.find(limit=limit, **query)

    def keep_result(self, debate: str, length: int, result: dict[str, Any]) -> None:
        self._log(debate).keep_result(debate, length, result)

    def kept_result(self, debate: str) -> dict[str, Any] | None:
        return self._log(debate).kept_result(debate)

    def delete(self, debate: str) -> None:
        self._log(debate).delete(debate)

    def damaged(self, cause: str) -> RebutError:
        return (self.remote if self.remote.seen else self._local.log).damaged(cause)

    def close(self) -> None:
        self._local.close()

    # Leases.

    def lease(self, debate: str, seat: str) -> AbstractContextManager[object] | None:
        return self._local.leases.lease(debate, seat)

    def is_leased(self, debate: str, seat: str) -> bool:
        """On the server, a debate that needs a runner always has a job."""
        summary = self.remote.seen.get(debate)
        return (
            summary.needs_runner
            if summary and self.holds(debate)
            else self._local.leases.is_leased(debate, seat)
        )

    def has_runner(self, debate: str, needs: Sequence[str]) -> bool:
        is_queued = debate in self.remote.seen and self.holds(debate)
        return is_queued or self._local.leases.has_runner(debate, needs)

    def let_runner_leave(self, debate: str) -> None:
        self._local.leases.let_runner_leave(debate)

    def exclusive(self, name: str) -> AbstractContextManager[None]:
        return self._local.leases.exclusive(name)

    # The notifier.

    def notify(self, debate: str) -> None:
        self._local.notifier.notify(debate)

    async def wait(self, debate: str, timeout: float | None) -> None:
        if not self.holds(debate):
            await self._local.notifier.wait(debate, timeout)
            return
        seconds = LONGEST_WAIT if timeout is None else min(max(timeout, _SHORTEST_WAIT), LONGEST_WAIT)
        await in_background(lambda: self.remote.wait(debate, seconds))

    def _log(self, debate: str) -> EventStore:
        return self.remote if self.holds(debate) else self._local.log


class TeamTrees(SharedTrees):
    """Uploads only trees that were made for it, so never a secret file, nor a pair's tree."""

    def __init__(self, root: Path, objects: ObjectStore) -> None:
        super().__init__(root, objects)
        self._local = LocalObjects(root)  # While it lives, no pruning takes what it saved.
        self._shareable: set[str] = set()

    def shareable(self, tree: str, base: str | None = None) -> str:
        self._shareable.add(shared := self._local.without_secrets(tree, base))
        return shared

    def put(self, tree: str) -> None:
        if tree in self._shareable:
            super().put(tree)


class RemoteObjects:
    def __init__(self, server: Server) -> None:
        self._server = server

    def sizes(self, ids: Sequence[str]) -> dict[str, int]:
        return dict(self._server.ask("POST", "objects/sizes", {"ids": ids}))

    def add(self, objects: Sequence[GitObject]) -> None:
        self._server.send("POST", "objects", pack(objects))

    def fetch(self, ids: Sequence[str]) -> list[GitObject]:
        return unpack(self._server.send("POST", "objects/fetch", json.dumps({"ids": ids}).encode()))


async def in_background(request: Callable[[], T]) -> T:
    """As `asyncio.to_thread`, but the process may end while the request still waits."""
    import asyncio
    from concurrent.futures import Future

    answer: Future[T] = Future()

    def make() -> None:
        if answer.set_running_or_notify_cancel():
            try:
                answer.set_result(request())
            except Exception as error:
                answer.set_exception(error)

    threading.Thread(target=make, daemon=True).start()
    return await asyncio.wrap_future(answer)
