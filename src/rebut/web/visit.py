"""What differs between one machine's page and a team's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import urlencode

from markupsafe import Markup

from rebut.commands.project import Project
from rebut.core.debate import Debate


class Controls(Protocol):
    """What a reader who is logged in gets beside the debates."""

    def bar(self) -> Markup:
        """At the top right of every view."""

    def debate(self, debate: Debate) -> Markup:
        """Under the verdict."""

    def finding(self, debate: Debate, finding: Mapping[str, Any]) -> Markup:
        """At the end of a finding, which is given as `details()` has it."""


@dataclass(frozen=True)
class Visit:
    """One reader's access to one project."""

    open_project: Callable[[], Project]
    name: str
    base: str = "/"
    """The address of the project's list. It ends in a slash."""
    home: str = "/"
    """Where the logo leads."""
    controls: Controls | None = None
    look_seconds: float = 0.1
    """How often an open tab's view is checked for changes."""

    def url(self, route: str = "", /, **query: object) -> str:
        given = urlencode({name: value for name, value in query.items() if value}, errors="replace")
        return f"{self.base}{route}?{given}" if given else f"{self.base}{route}"
