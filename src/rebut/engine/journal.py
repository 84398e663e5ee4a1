"""Debates as the log holds them, and the one way in which they change."""

import asyncio
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

from rebut.core.debate import Debate
from rebut.core.events import Closed, Event, FilesChanged
from rebut.errors import InputError
from rebut.store.codec import decode, encode, kinds, summarize, upgraded
from rebut.store.protocols import RELEASE, Backend, Conflict, Row, is_newer
from rebut.text.decoding import read_text

D = TypeVar("D", bound=Debate)
Subscriber = Callable[[Debate, Sequence[Event]], None]
"""Given a debate and the events that this process has just stored for it."""

_REMEMBERED = 512


_clock: Callable[[], datetime] | None = None


def now() -> datetime:
    return _clock() if _clock else datetime.now().astimezone()


def use_clock(clock: Callable[[], datetime]) -> None:
    """For a process whose deadlines must agree with those of other machines."""
    global _clock
    _clock = clock


class Journal:
    """`root` is None where the quoted files are on another machine. `rules` finds a format by its name."""

    def __init__(self, root: Path | None, backend: Backend, rules: Callable[[str], type[Debate]]) -> None:
        self._root, self._rules = root, rules
        self._log, self._trees, self.notifier = backend.log, backend.trees, backend.notifier
        self._known: dict[str, tuple[Debate, Row]] = {}
        self._remembering = threading.Lock()
        # One thread, so that turns are stored in the order in which they came.
        self._writer = ThreadPoolExecutor(1, "journal")
        self._pending: set[asyncio.Future[Debate]] = set()
        self._subscribers: list[Subscriber] = []

    def subscribe(self, subscriber: Subscriber) -> None:
        self._subscribers.append(subscriber)

    def read(self, id: str) -> Debate:
        """Replays only the events that are new since the last read."""
        if known := self._known.get(id):
            debate, last = known
            rows = self._log.read(id, after=len(debate.events) - 1)
            # The overlap of one row tells a debate from a deleted one of the same id.
            if rows[:1] == [last]:
                return self._replay(debate, rows[1:])
        summary = self._log.summary(id)
        if not summary or not (rows := self._log.read(id)):
            raise InputError(f"There is no debate {id!r}. See those of this project with `rebut list`.")
        return self._replay(self._rules(summary.format)(id), rows)

    def begin(self, empty: D, events: Sequence[Event]) -> D:
        opened = empty.after(*events)
        for tree in filter(None, (opened.tree, opened.base)):
            self._trees.put(tree)
        try:
            return self._append(empty, events)
        except Conflict:
            raise InputError(f"The id {empty.id!r} is in use. Choose another.") from None

    def change(self, id: str, decide: Callable[[Debate], Sequence[Event]]) -> Debate:
        """Append what `decide` makes of the latest state; if another writer comes first, decide again."""
        while True:
            debate = self.read(id)
            with suppress(Conflict):
                return self._append(debate, decide(debate))

    async def change_soon(self, id: str, decide: Callable[[Debate], Sequence[Event]]) -> Debate:
        """`change`, off the event loop. Once asked for, it is made even if the caller is cancelled."""
        self._pending.add(changed := asyncio.wrap_future(self._writer.submit(self.change, id, decide)))
        changed.add_done_callback(self._pending.discard)
        # Again from the loop, for a waiter that had looked but was not yet waiting when the thread told it.
        changed.add_done_callback(lambda _: self.notifier.notify(id))
        return await asyncio.shield(changed)

    async def written(self) -> None:
        """Return once the subscribers have had all that this process has stored."""
        loop = asyncio.get_running_loop()
        if pending := [change for change in self._pending if change.get_loop() is loop]:
            await asyncio.wait(pending)

    def close(self) -> None:
        self._writer.shutdown()

    def _append(self, debate: D, events: Sequence[Event]) -> D:
        stamp = {"at": now()}
        # A mere look keeps the same object, and with it all that was worked out from its events.
        after = debate.after(*(event.model_copy(update=stamp) for event in events)) if events else debate
        # An ending is stored with the event that brings it, so later rules cannot rewrite it.
        if not after.closed and isinstance(after.next, Closed):
            after = after.after(after.next.model_copy(update=stamp))
        if after.closed and not debate.closed and (paths := self._changed(after.frozen)):
            after = after.after(FilesChanged(paths=paths).model_copy(update=stamp))
        added = after.events[len(debate.events) :]
        if not added:
            return debate
        rows = list(map(encode, added))
        if unlisted := [row.kind for row in rows if row.kind not in kinds(type(debate))]:
            raise TypeError(f"{unlisted[0]} is not among the `own_events` of {debate.format}.")
        self._log.append(summarize(after), len(debate.events), rows)
        self._remember(after, rows[-1])
        for subscriber in self._subscribers:
            subscriber(after, added)
        self.notifier.notify(debate.id)
        return after

    def _changed(self, frozen: Mapping[str, str]) -> tuple[str, ...]:
        if not (root := self._root):
            return ()

        def on_disk(path: str) -> str | None:
            with suppress(InputError):
                return read_text(root / path)
            return None

        return tuple(path for path, text in frozen.items() if on_disk(path) != text)

    def _replay(self, debate: Debate, rows: Sequence[Row]) -> Debate:
        if not rows:
            return debate
        if (summary := self._log.summary(debate.id)) and is_newer(summary.oldest_release):
            raise InputError(
                f"{debate.id} needs rebut {summary.oldest_release} or later, and this is {RELEASE}. "
                "Upgrade rebut."
            )
        try:
            events = (*debate.events, *(decode(row, type(debate)) for row in rows))
            debate = replace(debate, events=upgraded(events, partial(self._log.stored_result, debate.id)))
        except (ValueError, KeyError, TypeError):
            raise self._log.damaged(f"an event of {debate.id} cannot be read") from None
        self._remember(debate, rows[-1])
        return debate

    def _remember(self, debate: Debate, last: Row) -> None:
        with self._remembering:
            self._known.pop(debate.id, None)
            self._known[debate.id] = debate, last
            if len(self._known) > _REMEMBERED:
                del self._known[next(iter(self._known))]
