"""Wakes whoever waits on a debate: at once for a write of this process, within a poll for another's."""

import asyncio
from collections import defaultdict

from rebut.errors import RebutError
from rebut.log.store import Log

POLL_SECONDS = 0.035


class Bell:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._waiters: defaultdict[str, set[asyncio.Future[None]]] = defaultdict(set)
        self._version: int | None = None
        self._poll: asyncio.TimerHandle | None = None

    def ring(self, debate: str) -> None:
        for waiter in self._waiters.get(debate, ()):
            if not waiter.done():
                waiter.set_result(None)

    async def wait(self, debate: str, timeout: float | None) -> None:
        """Return when the debate may have changed, or after `timeout` seconds."""
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        self._waiters[debate].add(waiter)
        # One poll serves every waiter, so that hundreds of debates idle as cheaply as one.
        self._poll = self._poll or loop.call_later(POLL_SECONDS, self._look)
        try:
            await asyncio.wait([waiter], timeout=timeout)
        finally:
            self._waiters[debate].discard(waiter)
            if not self._waiters[debate]:
                del self._waiters[debate]
            if not self._waiters:
                self._poll.cancel()
                self._poll = None

    def _look(self) -> None:
        try:
            version = self._log.version()
        except RebutError:
            version = None  # The waiters meet the fault themselves when they read.
        if version is None or version != self._version:
            self._version = version
            for debate in self._waiters:
                self.ring(debate)
        self._poll = asyncio.get_running_loop().call_later(POLL_SECONDS, self._look)
