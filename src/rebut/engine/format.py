"""What shared code may know of a format, and how formats are found.

A format is a folder in `formats/` whose `format.py` holds `FORMAT`. That module stays light, so that `list`
and `--help` start fast: its methods import the rest when they are called. See docs/architecture.md for the
optional modules beside it.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pkgutil import iter_modules
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol

from rebut.errors import InputError

if TYPE_CHECKING:
    from rebut.core.brief import Interview
    from rebut.core.debate import Continuation, Debate
    from rebut.core.events import Decided, Event
    from rebut.core.steps import Due
    from rebut.engine.result import Listing, Result
    from rebut.store.protocols import Summary

_PACKAGE = "rebut.formats"
_TOPIC_CHARS = 60

Tone = Literal["good", "bad", "warn", "info"]


class Label(NamedTuple):
    """How an ended debate stands now, in a word."""

    word: str
    tone: Tone | None = None
    """None for the word's usual tone."""
    note: str = ""


class SharedRecords(Protocol):
    """The records of a format that other tools write too. A debate may then have a record and no log."""

    def ids(self) -> list[str]:
        """Of every debate that has a record."""

    def read(self, id: str) -> object:
        """The record, for the format's `unlogged.html`."""

    def summary(self, id: str) -> "Summary":
        """From the record alone, like `result`."""

    def result(self, id: str) -> "Result": ...

    def is_whole(self, id: str) -> bool:
        """If not, the record is written again from the log."""

    def was_removed(self, summary: "Summary") -> bool: ...

    def cautions(self, id: str) -> list[str]: ...

    def synced(self, summary: "Summary") -> "Summary":
        """Take into the log what someone else wrote in the record."""

    def check_verdict(self, id: str) -> None: ...

    def settle(self, id: str, decided: "Decided") -> None: ...

    def remove(self, id: str) -> None: ...


class Format(ABC):
    """`project` and `launcher` are typed `Any` here, since their modules import this one."""

    name: ClassVar[str]
    """The folder's name."""
    tones: ClassVar[Mapping[Tone, str]] = {}
    """The outcomes and other words of each tone, spelt as they are printed and parted by spaces."""
    takes_verdict: ClassVar[tuple[str, ...]] = ()
    """The outcomes that wait for a person's decision."""
    can_continue: ClassVar[tuple[str, ...]] = ()
    """The outcomes after which `rebut continue` can go on."""
    drops_old_files: ClassVar[bool] = False
    """Whether pruning may take large data files out of the trees of a debate that ended long ago."""

    @abstractmethod
    def rules(self) -> "type[Debate]": ...

    def module(self, name: str) -> ModuleType | None:
        """One of the folder's optional modules."""
        return import_module(f"{_PACKAGE}.{self.name}.{name}") if self.has_module(name) else None

    def has_module(self, name: str) -> bool:
        return find_spec(f"{_PACKAGE}.{self.name}.{name}") is not None

    def interview(self, debate: "Debate", due: "Due") -> "Interview | None":
        """How to get this turn from a model that is too small to write it whole."""
        return None

    # Listing and showing.

    def columns(self, listing: "Listing") -> Sequence[str]:
        """What `rebut list` prints between the id and the time."""
        topic = listing.topic
        topic = topic if len(topic) <= _TOPIC_CHARS else f"{topic[: _TOPIC_CHARS - 1]}…"
        return topic, listing.status, f"{listing.turns} turns", listing.outcome or "pending"

    def label(self, outcome: str, headline: Mapping[str, Any]) -> Label:
        return Label(outcome)

    def awaits_decision(self, outcome: str | None, headline: Mapping[str, Any]) -> bool:
        return outcome in self.takes_verdict

    def length(self, listing: "Listing") -> tuple[int, str]:
        """How far a debate got, and in what unit."""
        return listing.turns, "turn"

    def next_step(self, result: "Result") -> str:
        """Advice that follows the text of `rebut show`."""
        return ""

    # Records.

    def shared_records(self, project: Any) -> SharedRecords | None:
        return None

    def rewritten(self, path: str, text: str, found: bytes | None) -> str | None:
        """What to write to a record's file in place of `found`; None if that will do."""
        return None if found == text.encode(errors="replace") else text

    def is_damaged(self, path: str, found: bytes) -> bool:
        """Whether a record's file that rebut did not write is broken, and not merely edited."""
        return False

    def recheck(self, id: str, options: Any) -> "Result":
        """Rerun a debate's proofs on the code as it is now."""
        raise InputError(f"{id} is a {self.name}, which has no proofs to rerun.")

    # Continuing.

    def require_way(self, result: "Result") -> None:  # noqa: B027
        """Refuse a `rebut continue` that names no way to continue, where one must be chosen."""

    def adopt(self, launcher: Any, id: str, how: "Continuation") -> "Debate | None":
        """The debate that a shared record tells, not yet logged. None if `how` has ended it as it is."""
        raise NotImplementedError

    def log_adopted(self, project: Any, debate: "Debate") -> None:
        raise NotImplementedError

    def reseat(self, launcher: Any, debate: "Debate") -> None:
        """Give agents to the seats of a debate that goes on."""
        # A seat that another process is running, as in a duel that each side joined, stays there.
        leases = launcher.project.locks
        launcher.assign(
            [name for name in debate.seats if not leases.is_leased(debate.id, name)], debate.seats
        )

    def catch_up(self, launcher: Any, debate: "Debate", *, goes_on: bool) -> Sequence["Event"]:
        """What happened outside the log while the debate was stopped."""
        return ()

    def run(self, launcher: Any, id: str) -> "Result":
        result: Result = launcher.run(id)
        return result


@cache
def formats() -> dict[str, Format]:
    folders = (found.name for found in iter_modules(import_module(_PACKAGE).__path__) if found.ispkg)
    return {name: import_module(f"{_PACKAGE}.{name}.format").FORMAT for name in sorted(folders)}


def format_named(name: str) -> Format:
    if name not in formats():
        raise InputError(f"This rebut has no format named {name!r}. Upgrade rebut to open that debate.")
    return formats()[name]


def modules(name: str) -> list[ModuleType]:
    """The optional module of this name, of each format that has one."""
    return [module for format in formats().values() if (module := format.module(name))]


@cache
def tones() -> dict[str, Tone]:
    shared: dict[Tone, str] = {
        "good": "accept passed verified",
        "bad": "reject proven upheld reproduced failed",
        "warn": "modify unresolved interrupted flaky",
        "info": "running waiting",
    }
    tables = (shared, *(format.tones for format in formats().values()))
    return {word: tone for table in tables for tone, words in table.items() for word in words.split()}
