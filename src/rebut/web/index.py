"""The list of debates. The store searches, orders and pages it, since a team's can be very long."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from rebut.commands.project import Project
from rebut.engine.result import Listing
from rebut.errors import InputError
from rebut.formats import FORMATS, Format, Label
from rebut.text.quoting import one_line
from rebut.web.html import Frame, digest, render
from rebut.web.visit import Visit

PAGE_SIZE = 50
MAX_SEARCH_CHARS = 200
STATES = {"decision": "Waits for a decision", "unfinished": "Unfinished", "ended": "Ended"}

_LOOK_SECONDS = 0.5


@dataclass(frozen=True)
class Search:
    text: str
    format: str | None
    state: str | None
    page: int

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> Self:
        text, format, state = (one_line(query.get(name, "")) for name in ("q", "format", "state"))
        page = query.get("page", "1")
        if len(text) > MAX_SEARCH_CHARS:
            raise InputError(f"A search holds at most {MAX_SEARCH_CHARS} characters. Use fewer words.")
        for name, value, choices in (("format", format, FORMATS), ("state", state, STATES)):
            if value and value not in choices:
                raise InputError(f"There is no {name} {value[:50]!r}. Choose from: {', '.join(choices)}.")
        if not (page.isdecimal() and len(page) < 7 and int(page)):
            raise InputError(f"There is no page {page[:50]!r}. Pages are numbered from 1.")
        return cls(text, format or None, state or None, int(page))


@dataclass(frozen=True)
class Row:
    listing: Listing
    label: Label | None
    """None until the debate has ended."""
    awaits_decision: bool
    length: tuple[int, str]

    @classmethod
    def of(cls, listing: Listing) -> Self:
        outcome, headline = listing.outcome, listing.details
        format: Format | None = FORMATS.get(listing.format)
        if not format:  # A newer rebut stored it.
            return cls(listing, Label(outcome) if outcome else None, False, (listing.turns, "turn"))
        label = format.label(outcome, headline) if outcome else None
        return cls(listing, label, format.awaits_decision(outcome, headline), format.length(listing))


class Index:
    def __init__(self, project: Project, search: Search, visit: Visit) -> None:
        self._project, self._search, self._visit = project, search, visit
        self._next_look = 0.0

    def frame(self, seen: str | None) -> Frame | None:
        if time.monotonic() < self._next_look:
            return None
        search = self._search
        # One more than a page, to learn whether another page follows.
        found = self._project.search(
            search.text,
            search.format,
            search.state,
            limit=PAGE_SIZE + 1,
            offset=(search.page - 1) * PAGE_SIZE,
        )
        self._next_look = time.monotonic() + _LOOK_SECONDS
        if (version := digest((search, found))) == seen:
            return None
        html = render(
            "index.html",
            visit=self._visit,
            search=search,
            rows=[Row.of(listing) for listing in found[:PAGE_SIZE]],
            has_more=len(found) > PAGE_SIZE,
            formats=FORMATS,
            states=STATES,
            max_chars=MAX_SEARCH_CHARS,
        )
        return Frame(one_line(self._visit.name), html, version)
