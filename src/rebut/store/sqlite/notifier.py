"""Wakes whoever waits on a debate: at once where the system tells of a write, and else within a poll."""

import os
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from rebut.errors import RebutError
from rebut.store.sqlite import changes
from rebut.store.sqlite.log import Log

# Imported where it is used: `rebut list` builds a notifier too, and must start fast.
if TYPE_CHECKING:
    import asyncio

POLL_SECONDS = 0.035
# For a writer that died between its commit and its announcement.
BACKSTOP_SECONDS = 0.25


class Notifier:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._waiters: defaultdict[str, set[asyncio.Future[None]]] = defaultdict(set)
        self._version: int | None = None
        self._poll: asyncio.Handle | None = None

    def notify(self, debate: str) -> None:
        for waiter in tuple(self._waiters.get(debate, ())):
            with suppress(RuntimeError):  # Its loop has closed.
                waiter.get_loop().call_soon_threadsafe(_wake, waiter)

    async def wait(self, debate: str, timeout: float | None) -> None:
        import asyncio

        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        self._waiters[debate].add(waiter)
        # One watch serves every waiter, so that hundreds of debates idle as cheaply as one.
        if not self._poll:
            self._poll = loop.call_soon(self._look)
            if self._listener is not None:
                loop.add_reader(self._listener, self._look)
        try:
            await asyncio.wait([waiter], timeout=timeout)
        finally:
            self._waiters[debate].discard(waiter)
            if not self._waiters[debate]:
                del self._waiters[debate]
            if not self._waiters and self._poll:
                self._poll.cancel()
                self._poll = None
                if self._listener is not None:
                    loop.remove_reader(self._listener)

    def close(self) -> None:
        if (listener := vars(self).pop("_listener", None)) is not None:
            os.close(listener)

    @cached_property
    def _listener(self) -> int | None:
        return changes.listen(self._log.path)

    def _look(self) -> None:
        import asyncio

        if self._listener is not None:
            with suppress(BlockingIOError):
                os.read(self._listener, 4096)
        try:
            version = self._log.version()
        except RebutError:
            version = None  # The waiters meet the fault themselves when they read.
        if version is None or version != self._version:
            self._version = version
            for debate in self._waiters:
                self.notify(debate)
        assert self._poll
        self._poll.cancel()
        pause = POLL_SECONDS if self._listener is None else BACKSTOP_SECONDS
        self._poll = asyncio.get_running_loop().call_later(pause, self._look)


def _wake(waiter: "asyncio.Future[None]") -> None:
    if not waiter.done():
        waiter.set_result(None)
