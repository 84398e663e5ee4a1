"""Slow set-up that runs in a thread: it reports through the event loop, and stops when that is cancelled."""

import asyncio
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
Advance = Callable[[int, int], None]
"""Takes the bytes done and the bytes in all."""

_TIDYING_SECONDS = 1


class Progress:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._say = say
        self._cancelled = threading.Event()

    async def of(self, work: Callable[[], T]) -> T:
        result: Future[T] = Future()
        result.set_running_or_notify_cancel()

        def perform() -> None:
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)

        # A daemon, so that a stalled download cannot hold up the exit.
        thread = threading.Thread(target=perform, daemon=True)
        thread.start()
        try:
            return await asyncio.wrap_future(result)
        except asyncio.CancelledError:
            self._cancelled.set()
            await asyncio.to_thread(thread.join, _TIDYING_SECONDS)
            raise

    def say(self, line: str) -> None:
        self._check()
        self._loop.call_soon_threadsafe(self._say, line)

    @contextmanager
    def bar(self, label: str) -> Iterator[Advance]:
        with (_drawn if sys.stderr.isatty() else self._spoken)(label) as show:

            def advance(done: int, total: int) -> None:
                self._check()
                show(done, total)

            yield advance

    def _check(self) -> None:
        if self._cancelled.is_set():
            raise asyncio.CancelledError

    @contextmanager
    def _spoken(self, label: str) -> Iterator[Advance]:
        told = -1

        def show(done: int, total: int) -> None:
            nonlocal told
            if total and (quarters := 4 * done // total) > told:
                told = quarters
                self.say(f"{label}: {25 * quarters}% of {total / 1e6:,.0f} MB")

        yield show


@contextmanager
def _drawn(label: str) -> Iterator[Advance]:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bars:
        task = bars.add_task(label, total=None, visible=False)
        yield lambda done, total: bars.update(task, completed=done, total=total or None, visible=True)
