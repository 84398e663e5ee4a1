"""What the engine needs of a store. tests/store holds each backend to these promises."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypedDict, Unpack

if TYPE_CHECKING:
    from rebut.errors import RebutError
    from rebut.store.summary import Summary
    from rebut.trees.frozen import Trees

ENGINE = ""
"""The lease on a debate as a whole. No seat can have this name."""


class Row(NamedTuple):
    """A stored event: its stored name, and its fields as JSON."""

    kind: str
    body: str


class Conflict(Exception):
    """Another writer came first."""


class Query(TypedDict, total=False):
    """Fields of a summary, all of which must match."""

    format: str
    key: str
    lineage: str
    record: str
    stage: str
    flag: str
    """The name of a headline field that must be true or not empty."""


class EventStore(Protocol):
    """Each debate's events, with a summary. Any thread may call it, and a write is durable on return."""

    @property
    def writable(self) -> bool: ...

    def append(self, summary: "Summary", after: int, rows: Sequence[Row]) -> None:
        """Add events to a debate that holds exactly `after` of them, or raise `Conflict`."""

    def read(self, debate: str, after: int = 0) -> list[Row]: ...

    def summary(self, debate: str) -> "Summary | None": ...

    def summaries(self, prefix: str = "") -> "list[Summary]":
        """Of the debates whose ids start with `prefix`, oldest first."""

    def find(self, *, limit: int | None = None, **query: Unpack[Query]) -> "list[Summary]":
        """Newest first."""

    def keep_result(self, debate: str, length: int, result: dict[str, Any]) -> None:
        """Remember the result of a debate of this length, until its next event and for this release alone."""

    def kept_result(self, debate: str) -> dict[str, Any] | None: ...

    def delete(self, debate: str) -> None: ...

    def damaged(self, cause: str) -> "RebutError":
        """The error for stored data that makes no sense."""

    def close(self) -> None: ...


class Leases(Protocol):
    """Who runs what. A lease ends with its holder, however that ends."""

    def lease(self, debate: str, seat: str) -> AbstractContextManager[object] | None:
        """The right to run a seat, from now until the context is left; None if another runner has it."""

    def is_leased(self, debate: str, seat: str) -> bool: ...

    def has_runner(self, debate: str, needs: Sequence[str]) -> bool:
        """Whether someone does, or will do, the work that takes these leases."""

    def let_runner_leave(self, debate: str) -> None:
        """For a debate that has stopped: its runner needs a moment to notice, and to end its agents."""

    def exclusive(self, name: str) -> AbstractContextManager[None]:
        """Wait until nobody else holds this name."""


class Notifier(Protocol):
    def notify(self, debate: str) -> None:
        """Wake this process's waiters, from any thread. Other processes hear of the append itself."""

    async def wait(self, debate: str, timeout: float | None) -> None:
        """Return when the debate may have changed, or after `timeout` seconds."""

    def close(self) -> None: ...


class TreeStore(Protocol):
    def put(self, tree: str) -> None:
        """Keep a tree that was frozen in this project for whoever opens the debate."""

    def get(self, tree: str) -> "Trees":
        """This project's trees, once `tree` is among them."""


@dataclass(frozen=True)
class Backend:
    log: EventStore
    leases: Leases
    notifier: Notifier
    trees: TreeStore

    def close(self) -> None:
        self.notifier.close()
        self.log.close()
