"""What the page can show: the list of debates, and a debate's card. Each renders again only what changed."""

import posixpath
import time
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

from markupsafe import Markup

from rebut.core.debate import Debate
from rebut.core.quoting import one_line
from rebut.engine.project import Project
from rebut.errors import InputError, RebutError
from rebut.store.codec import summarize
from rebut.store.summary import Summary
from rebut.ui.web.html import Frame, environment, render
from rebut.ui.web.moment import Moment
from rebut.ui.web.sources import Sources

REPLAYED_ENTRIES = 200
"""How many of the latest entries keep the seats and standings of their moment. Each costs a replay."""

_LIST_SECONDS = 0.5


class View:
    """What an address shows, or why it cannot."""

    def __init__(self, root: Path, id: str | None) -> None:
        self._root, self._id = root, id
        self._project: Project | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._project:
            self._project.__exit__()

    def frame(self) -> Frame:
        try:
            if not self._project:
                self._project = project = Project(self._root)
                self._content = Card(project, self._id, served=True) if self._id else Index(project)
            return self._content.frame()
        except RebutError as error:
            html = render("error.html", message=str(error))
            return Frame(
                "Nothing to show", html, _digest(html), 404 if isinstance(error, InputError) else 500
            )


class Index:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._frame: Frame | None = None
        self._stale_at = 0.0

    def frame(self) -> Frame:
        if not self._frame or time.monotonic() > self._stale_at:
            listings = self._project.debates()
            self._stale_at = time.monotonic() + _LIST_SECONDS
            if not self._frame or self._frame.version != _digest(listings):
                name = one_line(self._project.root.name)
                self._frame = Frame(
                    name, render("index.html", name=name, listings=listings), _digest(listings)
                )
        return self._frame


@dataclass(frozen=True)
class Entry:
    """An event in the transcript, and a step of the replay."""

    place: int
    html: Markup
    sidebar: Markup


class Card:
    def __init__(self, project: Project, id: str, *, served: bool) -> None:
        self._project, self._id, self._served = project, id, served
        self._sources = Sources(project.root)
        self._frame: Frame | None = None
        self._entries: dict[tuple[object, int], Entry] = {}

    def frame(self) -> Frame:
        summary = self._project.locate(self._id)
        if not self._project.is_logged(id := summary.id):
            return self._of_record(summary)
        debate = self._project.mailbox.look(id)
        status = summarize(debate).status(self._project.locks)
        version = _digest((debate.opened.at.isoformat(), len(debate.events), status))
        if not self._frame or self._frame.version != version:
            html = self._render(Moment(debate, status, self._sources))
            outcome = f"{debate.closed.outcome} · " if debate.closed else ""
            self._frame = Frame(one_line(outcome + debate.title)[:200], html, version)
        return self._frame

    def _of_record(self, summary: Summary) -> Frame:
        record = self._project.shared_records[summary.format].read(summary.id)
        if not self._frame or self._frame.version != _digest(record):
            title = one_line(summary.title)
            html = render(f"{summary.format}/unlogged.html", record=record, title=title)
            self._frame = Frame(title, html, _digest(record))
        return self._frame

    def _render(self, moment: Moment) -> Markup:
        format: Any = environment().select_template([f"{moment.debate.format}/card.html", "plain_card.html"])
        rendered = partial(render, format=format.module)
        entries: list[Entry] = []
        for place, event in reversed(moment.events.items()):
            if (key := (moment.debate.opened.at, place)) not in self._entries:
                then = moment.at(place)
                html = rendered("entry.html", moment=moment, then=then, event=event)
                is_replayed = html and len(entries) < REPLAYED_ENTRIES
                sidebar = rendered("sidebar.html", moment=then) if is_replayed else Markup()
                self._entries[key] = Entry(place, html, sidebar)
            if self._entries[key].html:
                entries.append(self._entries[key])
        files = record_files(moment.debate) if self._served else {}
        return rendered("card.html", moment=moment, entries=entries[::-1], served=self._served, files=files)


def record_files(debate: Debate) -> dict[str, str]:
    """The text of each file of the record by its name there, from the log and not from the disk."""
    return {
        posixpath.basename(path) if path == debate.record else path.removeprefix(f"{debate.record}/"): text
        for path, text in debate.records().items()
    }


def _digest(value: object) -> str:
    return sha256(repr(value).encode(errors="replace")).hexdigest()[:16]
