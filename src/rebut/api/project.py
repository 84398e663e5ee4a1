"""A project's debates. Listing and showing stay clear of the heavy imports that a replay needs."""

import os
import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rebut.api.result import Result, result_of
from rebut.errors import InputError, RebutError, did_you_mean
from rebut.log.locks import Locks
from rebut.log.store import Log
from rebut.log.summary import Status, Summary

if TYPE_CHECKING:
    from rebut.mailbox import Mailbox

Root = str | os.PathLike[str] | None

_MARKERS = (".git", ".rebut", ".ratchet", ".rp1")


@dataclass(frozen=True)
class Listing:
    id: str
    format: str
    topic: str
    status: Status
    stage: str
    outcome: str | None
    turns: int
    created: str
    record: str
    details: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "details"} | self.details


class Project:
    """The nearest marked folder at or above `near` (else the working directory), unless `root` is given."""

    def __init__(self, root: Root = None, *, near: Path | None = None) -> None:
        if root is not None and not Path(root).is_dir():
            raise InputError(f"{root} is not a folder. Name the project's root.")
        self.root = (Path(root) if root is not None else _find_root(near)).resolve()
        self.log = Log(self.root)
        self.locks = Locks(self.root)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "mailbox" in vars(self):
            self.mailbox.close()
        self.log.close()

    @cached_property
    def mailbox(self) -> "Mailbox":
        from rebut.mailbox import Mailbox

        return Mailbox(self.root, self.log)

    def find(self, id: str) -> Summary:
        """The debate that has this id, or alone starts with it."""
        fitting = self.log.summaries(id) if id.isprintable() and id else []
        if len(fitting := [summary for summary in fitting if summary.id == id] or fitting) == 1:
            return fitting[0]
        if fitting:
            raise InputError(f"{id!r} fits {', '.join(s.id for s in fitting[:8])}. Give more of the id.")
        hint = did_you_mean(id, (summary.id for summary in self.log.summaries()))
        raise InputError(f"There is no debate {id!r} in {self.root}.{hint} See them all with `rebut list`.")

    def debates(self) -> list[Listing]:
        """Newest first."""
        return [self._listing(self._up_to_date(summary)) for summary in reversed(self.log.summaries())]

    def result(self, id: str) -> Result:
        summary = self.find(id)
        kept = self.log.kept_result(summary.id)
        if kept and kept["root"] == str(self.root) and Path(kept["record"]).exists():
            return Result(**kept)
        return self._replayed(summary)

    def successor(self, summary: Summary) -> Summary | None:
        """The latest debate that took over this one's record."""
        if summary.key is None:
            return None
        sharing = [other for other in self.log.summaries() if other.record == summary.record]
        return sharing[-1] if sharing[-1].id != summary.id else None

    def _replayed(self, summary: Summary) -> Result:
        from rebut.mailbox.codec import summarize

        debate = self.mailbox.look(summary.id)
        result = result_of(debate, summarize(debate).status(self.locks), self.root)
        if os.access(self.log.path, os.W_OK):
            if not self.successor(summary):
                self.mailbox.write_record(debate)
            if debate.closed:
                self.log.keep_result(debate.id, len(debate.events), vars(result))
        return result

    def _up_to_date(self, summary: Summary) -> Summary:
        if summary.deadline is None or summary.deadline > time.time():
            return summary
        try:
            self.mailbox.look(summary.id)
        except RebutError:
            return replace(summary, stopped=True)  # One bad debate must not hide the others.
        return self.find(summary.id)

    def _listing(self, summary: Summary) -> Listing:
        return Listing(
            id=summary.id,
            format=summary.format,
            topic=summary.title,
            status=summary.status(self.locks),
            stage=summary.stage,
            outcome=summary.outcome,
            turns=summary.turns,
            created=summary.created,
            record=str(self.root / summary.record),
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


def _find_root(near: Path | None) -> Path:
    try:
        here = Path.cwd()
    except FileNotFoundError:
        raise InputError("The working directory no longer exists. Change to one that does.") from None
    start, home = (near or here).resolve(), Path.home().resolve()
    folders = (folder for folder in (start, *start.parents) if folder != home)
    return next((folder for folder in folders if any((folder / mark).exists() for mark in _MARKERS)), here)
