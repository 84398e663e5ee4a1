"""What a format says in its `team.py`, as `SHARING`. A format without that module stays local."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rebut.commands.project import Project
from rebut.core.debate import Debate
from rebut.core.events import Event
from rebut.errors import InputError
from rebut.formats import format_named


@dataclass(frozen=True)
class Action:
    """Something that a person can do about a finding on the page."""

    label: str
    applies: Callable[[Any, Mapping[str, Any]], bool]
    """Given the debate, and the finding as `details()` has it."""
    events: Callable[[Project, Any, str, str], Sequence[Event]]
    """Given the project, the debate, the finding's id and the person's reason."""


@dataclass(frozen=True)
class Sharing:
    records: str
    """The folder that every record lies in. Each client writes the record, so no client may choose freely."""
    opening: tuple[type[Event], ...] = ()
    """What a client may send beside the first event and the seats."""
    decisions: Mapping[type[Event], Callable[[Any, Any], Sequence[Event]]] = field(default_factory=dict)
    """What a client with the scope `decide` may ask for, beside a verdict. Given the debate and the client's
    events of that kind, each gives the events to add: a client's own could hold any ending."""
    actions: Mapping[str, Action] = field(default_factory=dict)
    is_one_at_a_time: bool = False
    """Whether a key may have only one debate that has not ended."""
    replaces: Callable[[Any, Any], bool] = lambda new, old: False
    """Whether a new debate makes a running one of its lineage pointless."""


def sharing_of(debate: Debate | str) -> Sharing:
    format = debate if isinstance(debate, str) else debate.format
    if not (module := format_named(format).module("team")):
        raise InputError(f"A {format} runs only on your own machine. Unset REBUT_SERVER for it.")
    sharing: Sharing = module.SHARING
    return sharing
