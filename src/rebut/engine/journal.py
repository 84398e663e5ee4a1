"""Debates as the log holds them, and the one way in which they change."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from rebut.core.debate import Debate
from rebut.core.events import Closed, Event, FilesChanged
from rebut.engine.format import format_named
from rebut.engine.records import Record
from rebut.errors import InputError, RebutError
from rebut.store.codec import decode, encode, summarize
from rebut.store.sqlite.locks import Locks
from rebut.store.sqlite.log import Conflict, Log, Row
from rebut.store.sqlite.notifier import Notifier
from rebut.trees.text import read_text

D = TypeVar("D", bound=Debate)

_REMEMBERED = 512


def now() -> datetime:
    return datetime.now().astimezone()


class Journal:
    def __init__(self, root: Path, log: Log) -> None:
        self._root = root
        self._log = log
        self._known: dict[str, tuple[Debate, Row]] = {}
        self.notifier = Notifier(log)

    def read(self, id: str) -> Debate:
        """Replays only the events that are new since the last read."""
        if id in self._known:
            debate, last = self._known[id]
            rows = self._log.read(id, after=len(debate.events) - 1)
            # The overlap of one row tells a debate from a deleted one of the same id.
            if rows[:1] == [last]:
                return self._replay(debate, rows[1:])
        summary = next((summary for summary in self._log.summaries(id) if summary.id == id), None)
        if not summary or not (rows := self._log.read(id)):
            raise InputError(f"There is no debate {id!r}. See those of this project with `rebut list`.")
        return self._replay(format_named(summary.format).rules()(id), rows)

    def begin(self, empty: D, events: Sequence[Event]) -> D:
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

    def write_record(self, debate: Debate) -> None:
        if files := debate.records():
            with Locks(self._root).exclusive(debate.record):
                # Read again under the lock, or a slow writer could put an old state over a newer one.
                latest = self.read(debate.id)
                files = files if latest is debate else latest.records()
                Record(self._root, latest.record).write(files, format_named(debate.format))

    def _append(self, debate: D, events: Sequence[Event]) -> D:
        stamp = {"at": now()}
        # A mere look keeps the same object, and with it all that was worked out from its events.
        after = debate.after(*(event.model_copy(update=stamp) for event in events)) if events else debate
        # An ending is stored with the event that brings it, so later rules cannot rewrite it.
        if not after.closed and isinstance(after.next, Closed):
            after = after.after(after.next.model_copy(update=stamp))
        if after.closed and not debate.closed and (paths := self._changed(after.frozen)):
            after = after.after(FilesChanged(paths=paths, **stamp))
        added = after.events[len(debate.events) :]
        if not added:
            return debate
        rows = list(map(encode, added))
        self._log.append(summarize(after), len(debate.events), rows)
        self._remember(after, rows[-1])
        if any(event.moves for event in added):
            # The events are safe. Whoever asks for the result writes the record again, and hears why not.
            with suppress(RebutError):
                self.write_record(after)
        self.notifier.notify(debate.id)
        return after

    def _changed(self, frozen: Mapping[str, str]) -> tuple[str, ...]:
        def on_disk(path: str) -> str | None:
            with suppress(InputError):
                return read_text(self._root / path)
            return None

        return tuple(path for path, text in frozen.items() if on_disk(path) != text)

    def _replay(self, debate: Debate, rows: Sequence[Row]) -> Debate:
        if not rows:
            return debate
        try:
            debate = debate.after(*(decode(row, type(debate)) for row in rows))
        except (ValueError, KeyError, TypeError):
            raise self._log.damaged(f"an event of {debate.id} cannot be read") from None
        self._remember(debate, rows[-1])
        return debate

    def _remember(self, debate: Debate, last: Row) -> None:
        self._known.pop(debate.id, None)
        self._known[debate.id] = debate, last
        if len(self._known) > _REMEMBERED:
            del self._known[next(iter(self._known))]
