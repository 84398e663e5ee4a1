"""A project's debates. Listing and showing stay clear of the heavy imports that a replay needs."""

import os
import time
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rebut.engine.format import SharedRecords, formats
from rebut.engine.result import Listing, Result, result_of
from rebut.errors import InputError, RebutError, did_you_mean
from rebut.store.local import local_backend
from rebut.store.protocols import Backend, Summary

if TYPE_CHECKING:
    from rebut.engine.mailbox import Mailbox
    from rebut.team.remote_backend import Team

Root = str | os.PathLike[str] | None

_MARKERS = (".git", ".rebut", ".ratchet", ".rp1")


class Project:
    """The nearest marked folder at or above `near` (else the working directory), unless `root` is given."""

    def __init__(
        self, root: Root = None, *, near: Path | None = None, backend: Backend | None = None
    ) -> None:
        if root is not None and not Path(root).is_dir():
            raise InputError(f"{root} is not a folder. Name the project's root.")
        self.root = (Path(root) if root is not None else _find_root(near)).resolve()
        self.team = _team_of(self.root) if not backend and has_server() else None
        """The team's server, if REBUT_SERVER names one."""
        self.backend = backend or (self.team.backend if self.team else local_backend(self.root))
        self.log, self.locks = self.backend.log, self.backend.leases
        self.shared_records: dict[str, SharedRecords] = {
            name: records for name, format in formats().items() if (records := format.shared_records(self))
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "mailbox" in vars(self):
            self.mailbox.close()
        self.backend.close()

    @cached_property
    def mailbox(self) -> "Mailbox":
        from rebut.engine.journal import Journal
        from rebut.engine.mailbox import Mailbox
        from rebut.engine.records import keep_record

        journal = Journal(self.root, self.backend)
        journal.subscribe(partial(keep_record, self.root, journal))
        if self.team:
            from rebut.engine.remote import RemoteMailbox

            return RemoteMailbox(self.root, journal, self.team)
        return Mailbox(self.root, journal)

    def find(self, id: str) -> Summary:
        """The debate in the log that has this id, or alone starts with it."""
        summary = self.locate(id)
        if summary.format in self.shared_records and not self.is_logged(summary.id):
            raise InputError(
                f"{summary.id} has only a folder, which `rebut show {summary.id}` reads. "
                f"`rebut continue {summary.id}` takes it into the log."
            )
        return summary

    def locate(self, id: str) -> Summary:
        """As `find`, but also among the debates that have only a folder."""
        logged = {s.id: s for s in self._logged(id)} if id.isprintable() and id else {}
        recorded = {} if id in logged or not id else self._recorded()
        ids = [name for name in recorded if name.startswith(id)]
        fitting = [id] if id in logged or id in ids else sorted({*logged, *ids})
        if len(fitting) == 1:
            (id,) = fitting
            return self._synced(logged[id]) if id in logged else recorded[id].summary(id)
        if fitting:
            raise InputError(f"{id!r} fits {', '.join(fitting[:8])}. Give more of the id.")
        hint = did_you_mean(id[:200], {*(summary.id for summary in self._logged()), *recorded})
        raise InputError(f"There is no debate {id!r} in {self.root}.{hint} See them all with `rebut list`.")

    def is_logged(self, id: str) -> bool:
        return id.isprintable() and self.log.summary(id) is not None

    def debates(self) -> list[Listing]:
        """Newest first."""
        logged = {summary.id: self._up_to_date(summary) for summary in self._logged()}
        unlogged = (records.summary(id) for id, records in self._recorded().items() if id not in logged)
        ordered = sorted([*unlogged, *logged.values()], key=lambda s: datetime.fromisoformat(s.created))
        return [self._listing(summary, summary.id in logged) for summary in reversed(ordered)]

    def search(
        self,
        text: str = "",
        format: str | None = None,
        state: str | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> list[Listing]:
        """Those that wait for a person's decision first, then the newest.

        Each word of `text` must be in the id, title or outcome. `state` is decision, unfinished or ended.
        """

        def awaits_decision(listing: Listing) -> bool:
            known = formats().get(listing.format)
            return bool(known and known.awaits_decision(listing.outcome, listing.details))

        def fits(listing: Listing) -> bool:
            said = f"{listing.id} {listing.topic} {listing.outcome or ''}".casefold()
            states = ("ended" if listing.outcome else "unfinished", awaits_decision(listing) and "decision")
            return (
                format in (None, listing.format)
                and state in (None, *states)
                and all(word in said for word in text.casefold().split())
            )

        found = sorted(filter(fits, self.debates()), key=awaits_decision, reverse=True)
        return found[offset : offset + limit]

    def result(self, id: str) -> Result:
        summary = self.locate(id)
        if not (records := self.shared_records.get(summary.format)):
            return self._kept(summary) or self._replayed(summary)
        if not self.is_logged(summary.id):
            return records.result(summary.id)
        result = (self._kept(summary) if records.is_whole(summary.id) else None) or self._replayed(summary)
        cautions = (f"Caution: {caution}" for caution in records.cautions(summary.id))
        return replace(result, text="\n\n".join([result.text, *cautions]))

    def successor(self, summary: Summary) -> Summary | None:
        """The latest debate that took over this one's record."""
        if summary.key is None:
            return None
        return next((s for s in self.log.find(record=summary.record, limit=1) if s.id != summary.id), None)

    def _logged(self, prefix: str = "") -> list[Summary]:
        return [summary for summary in self.log.summaries(prefix) if not self._was_deleted(summary)]

    def _recorded(self) -> dict[str, SharedRecords]:
        return {id: records for records in self.shared_records.values() for id in sorted(records.ids())}

    def _was_deleted(self, summary: Summary) -> bool:
        """It stays in the log: a record that went with a switch of branches comes back with the next."""
        records = self.shared_records.get(summary.format)
        return bool(records and records.was_removed(summary))

    def _synced(self, summary: Summary) -> Summary:
        records = self.shared_records.get(summary.format)
        return records.synced(summary) if records else summary

    def _kept(self, summary: Summary) -> Result | None:
        kept = self.log.kept_result(summary.id)
        return (
            Result(**kept)
            if kept and kept["root"] == str(self.root) and Path(kept["record"]).exists()
            else None
        )

    def _replayed(self, summary: Summary) -> Result:
        from rebut.store.codec import summarize

        debate = self.mailbox.look(summary.id)
        result = result_of(debate, summarize(debate).status(self.locks), self.root)
        if self.log.writable:
            if not self.successor(summary):
                self.mailbox.write_record(debate)
            if debate.closed:
                self.log.keep_result(debate.id, len(debate.events), vars(result))
        return result

    def _up_to_date(self, summary: Summary) -> Summary:
        try:
            summary = self._synced(summary)
            if summary.deadline is None or summary.deadline > time.time():
                return summary
            self.mailbox.look(summary.id)
        except RebutError:
            return replace(summary, stopped=True)  # One bad debate must not hide the others.
        return self.find(summary.id)

    def _listing(self, summary: Summary, logged: bool) -> Listing:
        return Listing(
            id=summary.id,
            format=summary.format,
            topic=summary.title,
            status=summary.status(self.locks),
            stage=summary.stage,
            outcome=summary.outcome,
            turns=summary.turns,
            created=summary.created,
            record=os.path.join(self.root, summary.record),  # noqa: PTH118
            logged=logged,
            details=summary.headline,
        )


def debates(*, root: Root = None) -> list[Listing]:
    """The project's debates, newest first."""
    with Project(root) as project:
        return project.debates()


def show(id: str, *, root: Root = None) -> Result:
    """A debate as it stands. `id` may be any unique prefix."""
    with Project(root) as project:
        return project.result(id)


def has_server() -> bool:
    return bool(os.environ.get("REBUT_SERVER", "").strip())


def _team_of(root: Path) -> "Team":
    from rebut.team.remote_backend import Team
    from rebut.team.remote_server import Server

    shared = {name for name, format in formats().items() if format.has_module("team")}
    return Team(root, local_backend(root), Server.from_environment(root), shared.__contains__)


def _find_root(near: Path | None) -> Path:
    try:
        here = Path.cwd()
    except FileNotFoundError:
        raise InputError("The working directory no longer exists. Change to one that does.") from None
    start, home = (near or here).resolve(), Path.home().resolve()
    folders = (folder for folder in (start, *start.parents) if folder != home)
    return next((folder for folder in folders if any((folder / mark).exists() for mark in _MARKERS)), here)
