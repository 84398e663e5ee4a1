"""What an address shows: the list of debates, a debate's card, or why it can show neither."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property

from rebut.errors import InputError, RebutError
from rebut.web.card import Card
from rebut.web.html import Frame, digest, render
from rebut.web.index import Index, Search
from rebut.web.visit import Visit


class View(ExitStack):
    """It keeps its project open until it is closed, and must stay in one thread."""

    def __init__(self, visit: Visit, query: Mapping[str, str]) -> None:
        super().__init__()
        self._visit, self._query = visit, query

    def frame(self, seen: str | None = None) -> Frame | None:
        """None while it is still the version `seen`."""
        try:
            return self._content.frame(seen)
        except RebutError as error:
            html = render("error.html", message=str(error), visit=self._visit)
            status = 404 if isinstance(error, InputError) else 500
            return None if digest(html) == seen else Frame("Nothing to show", html, digest(html), status)

    @cached_property
    def _content(self) -> Card | Index:
        if id := self._query.get("task_id"):
            return Card(self.enter_context(self._visit.open_project()), id, self._visit)
        search = Search.parse(self._query)
        return Index(self.enter_context(self._visit.open_project()), search, self._visit)
