"""LISTEN/NOTIFY: one connection tells a whole process what has changed."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psycopg

CHANNEL = "rebut"
NEW_JOB = "procrastinate_any_queue_v1"
"""procrastinate's own channel, and the topic of all that it says."""

_PAUSE = 0.5


def topic_of(repository: str, name: str) -> str:
    return f"{repository} {name}"


class Listener:
    def __init__(self, connect: Callable[[], psycopg.Connection[Any]]) -> None:
        self._connect = connect
        self._callbacks: dict[str, list[Callable[[], object]]] = {}
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._listen, name="listener", daemon=True)

    @contextmanager
    def calling(self, topic: str, callback: Callable[[], object]) -> Iterator[None]:
        """`callback` runs in the listener's thread whenever there may be news of the topic."""
        with self._lock:
            self._callbacks.setdefault(topic, []).append(callback)
            if self._thread.ident is None:
                self._thread.start()
        try:
            yield
        finally:
            with self._lock:
                self._callbacks[topic].remove(callback)
                if not self._callbacks[topic]:
                    del self._callbacks[topic]

    @contextmanager
    def watching(self, topic: str) -> Iterator[asyncio.Event]:
        """As `calling`, with an event of the running loop."""
        loop, news = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(news.set)

        with self.calling(topic, wake):
            yield news

    def tell(self, topic: str | None) -> None:
        """None stands for every topic."""
        with self._lock:
            told = self._callbacks.values() if topic is None else [self._callbacks.get(topic, [])]
            callbacks = [callback for some in told for callback in some]
        for callback in callbacks:
            callback()

    def close(self) -> None:
        self._closing.set()

    def _listen(self) -> None:
        while not self._closing.is_set():
            with suppress(psycopg.OperationalError), self._connect() as db:
                db.execute(f"LISTEN {CHANNEL}; LISTEN {NEW_JOB}")
                self.tell(None)  # Nothing was heard until now.
                while not self._closing.is_set():
                    for notice in db.notifies(timeout=_PAUSE):
                        self.tell(notice.payload if notice.channel == CHANNEL else NEW_JOB)
            self._closing.wait(_PAUSE)


class PostgresNotifier:
    """For one event loop."""

    def __init__(self, listener: Listener, repository: str) -> None:
        self._listener, self._repository = listener, repository
        self._news: dict[str, asyncio.Event] = {}
        self._watches = ExitStack()

    def notify(self, debate: str) -> None:
        self._listener.tell(topic_of(self._repository, debate))

    async def wait(self, debate: str, timeout: float | None) -> None:
        if not (news := self._news.get(debate)):
            # The caller looks again, since the debate may have changed before the watch began.
            watch = self._listener.watching(topic_of(self._repository, debate))
            self._news[debate] = self._watches.enter_context(watch)
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await news.wait()
        news.clear()

    def close(self) -> None:
        self._news.clear()
        self._watches.close()
