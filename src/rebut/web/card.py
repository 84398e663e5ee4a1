"""A debate's card. An entry of its transcript is rendered once, however often the card changes."""

import posixpath
from dataclasses import dataclass
from functools import partial
from typing import Any

from markupsafe import Markup

from rebut.commands.project import Project
from rebut.core.debate import Debate
from rebut.store.codec import summarize
from rebut.store.protocols import Summary
from rebut.text.quoting import one_line
from rebut.web.html import Frame, digest, environment, render
from rebut.web.moment import Moment
from rebut.web.sources import Sources
from rebut.web.visit import Visit

REPLAYED_ENTRIES = 200
"""How many of the latest entries keep the seats and standings of their moment. Each costs a replay."""


@dataclass(frozen=True)
class Entry:
    """An event in the transcript, and a step of the replay."""

    place: int
    html: Markup
    sidebar: Markup


class Card:
    """With no visit, it is the card of a saved file, and links to nothing outside itself."""

    def __init__(self, project: Project, id: str, visit: Visit | None) -> None:
        self._project, self._id, self._visit = project, id, visit
        self._sources = Sources(project.backend.trees)
        self._entries: dict[tuple[object, int], Entry] = {}

    def frame(self, seen: str | None) -> Frame | None:
        summary = self._project.locate(self._id)
        if not self._project.is_logged(summary.id):
            return self._of_record(summary, seen)
        debate = self._project.mailbox.look(summary.id)
        status = summarize(debate).status(self._project.locks)
        if (version := digest((debate.opened.at.isoformat(), len(debate.events), status))) == seen:
            return None
        moment = Moment(debate, status, self._sources, self._visit)
        title = f"{moment.label.word} · {debate.title}" if moment.label else debate.title
        return Frame(one_line(title)[:200], self._render(moment), version)

    def _of_record(self, summary: Summary, seen: str | None) -> Frame | None:
        record = self._project.folders.whole(summary.id)
        if digest(record) == seen:
            return None
        html = render(f"{summary.format}/unlogged.html", record=record, title=summary.title)
        return Frame(one_line(summary.title)[:200], html, digest(record))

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
        files = record_files(moment.debate) if self._visit else {}
        return rendered("card.html", moment=moment, entries=entries[::-1], files=files)


def record_files(debate: Debate) -> dict[str, str]:
    """The text of each file of the record by its name there, from the log and not from the disk."""
    return {
        posixpath.basename(path) if path == debate.record else path.removeprefix(f"{debate.record}/"): text
        for path, text in debate.records().items()
    }
