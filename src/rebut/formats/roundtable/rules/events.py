"""A roundtable's turn, and its own events."""

from typing import Any, ClassVar

from rebut.core.events import Event, Opened, Turn


class Speech(Turn):
    content: str
    signoff: bool = False
    """The speaker has nothing to add."""


class RoundtableOpened(Opened):
    folder: str
    """The archive: relative to the project root, or absolute."""
    rounds: int
    max_chars: int | None = None
    agents: dict[str, dict[str, Any]]
    """What the opener said of each seat, such as its `binding_slot`."""
    config: dict[str, Any]
    """The rest of the opener's settings, which mean nothing to the rules."""


class Started(Event):
    reference: Any = None
    """What the seats argue over: any JSON value."""


class Skipped(Event):
    """A seat lost its turn."""

    seat: str
    round: int
    why: str


class Noted(Event):
    """A write to the board."""

    key: str
    value: str
    author: str
    tags: tuple[str, ...] = ()

    moves: ClassVar[bool] = False


class Adjourned(Event):
    """The opener is done with the debate, whether or not it had ended."""
