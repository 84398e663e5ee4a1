"""The events that a client may add. Turns, runs and endings are never among them: only workers make those."""

import posixpath
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import dropwhile
from typing import Any

from pydantic import Field, ValidationError

from rebut.commands.launcher import checked_id
from rebut.commands.project import Project
from rebut.core.debate import Debate
from rebut.core.events import OPEN, Closed, Decided, Event, FilesChanged, Interrupted, Joined, Opened, Resumed
from rebut.core.model import Model, explain
from rebut.errors import InputError
from rebut.formats import format_named
from rebut.store.codec import kinds, summarize
from rebut.store.protocols import Conflict, Row
from rebut.team import budgets, slots
from rebut.team.access import Access, Forbidden
from rebut.team.postgres.tokens import DECIDE, SUBMIT
from rebut.team.projects import Projects, TeamProject
from rebut.team.sharing import sharing_of

_RECENT = 20


class Orders(Model):
    max_cost: float | None = Field(default=None, gt=0, le=1e9)
    max_tokens: int | None = Field(default=None, gt=0, le=1e9)
    files: str | None = None
    """The tree that the seats read, in a debate that has no frozen code."""


class Addition(Model):
    format: str
    after: int = Field(ge=0)
    events: tuple[Row, ...]
    orders: Orders | None = None


def admit(projects: Projects, access: Access, id: str, addition: Addition, *, is_retry: bool) -> None:
    """Store all of it, or raise and store nothing."""
    if not access.token.has(DECIDE):
        access.require(SUBMIT)
    sharing_of(addition.format)
    empty = format_named(addition.format).rules()(checked_id(id))
    sent = _parsed(addition.events, type(empty))
    with projects.open(access.repository) as project:
        before = project.mailbox.look(id) if addition.after or project.is_logged(id) else empty
        if is_retry and _is_stored(sent, before.events[addition.after :], access.token.name):
            return
        if len(before.events) != addition.after or before.format != addition.format:
            raise Conflict
        events = _signed((_later if addition.after else _opening)(access, before, sent), access.token.name)
        _check_work(project, before, events)
        orders = _orders(project, id, addition.orders, addition.after) if addition.orders else None
    with projects.open(access.repository, orders=orders) as project:
        if addition.after:
            project.mailbox.change(id, lambda latest: _if_at(latest, addition.after, events))
        else:
            _open(project, empty, events)


def decide(
    projects: Projects, access: Access, id: str, events_for: Callable[[Project, Debate], Sequence[Event]]
) -> None:
    """Add what a person chose on the page."""
    access.require(DECIDE)
    with projects.open(access.repository) as project:
        id = project.locate(id).id
        orders = _orders(project, id, Orders(), since=0)
    with projects.open(access.repository, orders=orders) as project:

        def signed(debate: Debate) -> Sequence[Event]:
            _check_work(project, debate, events := events_for(project, debate))
            return _signed(events, access.token.name)

        project.mailbox.change(id, signed)


def _parsed(rows: Sequence[Row], rules: type[Debate]) -> list[Event]:
    try:
        events = [kinds(rules)[row.kind].model_validate_json(row.body) for row in rows]
    except KeyError as unknown:
        raise InputError(f"A {rules.format} has no event {str(unknown)[:100]}.") from None
    except ValidationError as error:
        raise InputError(f"An event is malformed: {explain(error)[0]}.") from None
    # The client's own engine adds these when it sees the debate end. The server judges that for itself.
    return [event for event in events if not isinstance(event, Closed | FilesChanged)]


def _signed(events: Sequence[Event], name: str) -> list[Event]:
    """Names whoever acted, on the first event that says what they did."""
    act = next((event for event in events if not isinstance(event, Joined)), None)
    return [event.model_copy(update={"by": name if event is act else ""}) for event in events]


def _is_stored(sent: Sequence[Event], stored: Sequence[Event], name: str) -> bool:
    """Whether a request had arrived before, although its answer did not."""

    def content(events: Sequence[Event]) -> list[object]:
        return [(type(event), event.model_dump(exclude={"at", "by"})) for event in events[: len(sent)]]

    return content(stored) == content(sent) and all(event.by in ("", name) for event in stored[: len(sent)])


def _if_at(debate: Debate, length: int, events: Sequence[Event]) -> Sequence[Event]:
    if len(debate.events) != length:
        raise Conflict
    return events


def _opening(access: Access, empty: Debate, events: Sequence[Event]) -> Sequence[Event]:
    access.require(SUBMIT)
    sharing = sharing_of(empty)
    if not events or not isinstance(events[0], Opened):
        raise InputError("A debate must begin with the event that opens it.")
    _allow_only(events[1:], (Joined, *sharing.opening))
    record = empty.after(*events).record
    if not (
        record.isprintable() and posixpath.normpath(record) == record and record.startswith(sharing.records)
    ):
        raise InputError(f"The record must lie in {sharing.records}, and {record[:200]!r} does not.")
    return events


def _later(access: Access, debate: Debate, events: Sequence[Event]) -> Sequence[Event]:
    joins = [event for event in events if isinstance(event, Joined)]
    decisions = dict(sharing_of(debate).decisions)
    decisions[Decided] = _verdict
    for kind, events_for in decisions.items():
        if asked := [event for event in events if type(event) is kind]:
            access.require(DECIDE)
            _allow_only(events, (kind, Resumed, Joined))
            if joins:
                access.require(SUBMIT)
            return [*joins, *events_for(debate, asked)]
    access.require(SUBMIT)
    _allow_only(events, (Joined, Resumed, Interrupted))
    if resumed := next((event for event in events if isinstance(event, Resumed)), None):
        debate.continuation("resume", resumed)
    elif debate.closed and events:
        raise InputError(f"{debate.id} has ended as {debate.closed.outcome}.")
    return events


def _verdict(debate: Debate, asked: Any) -> Sequence[Event]:
    return debate.verdict(asked[0])


def _allow_only(events: Sequence[Event], allowed: tuple[type[Event], ...]) -> None:
    if other := next((event for event in events if type(event) not in allowed), None):
        raise Forbidden(f"A client may not add the event {other.stored_as} here.")


def _check_work(project: TeamProject, before: Debate, events: Sequence[Event]) -> None:
    """What the events would have a worker do."""
    offered = (OPEN, *slots.offered(project.database)["slots"])
    for event in events:
        if isinstance(event, Opened | Resumed) and event.unconfined:
            raise InputError("A team's workers always use their sandbox. Leave out --no-sandbox.")
        if isinstance(event, Joined) and (event.seat.agent not in offered or event.seat.fallbacks):
            raise Forbidden(f"A client may name only the workers' slots: {', '.join(offered)}.")
    try:
        needs_worker = summarize(before.after(*events)).needs_runner
    except (LookupError, ValueError, TypeError, AssertionError, StopIteration):
        raise InputError(f"These events do not make a {before.format}.") from None
    if needs_worker and (why := budgets.used_up(project.database)):
        raise budgets.OverBudget(why)


def _orders(project: TeamProject, id: str, orders: Orders, since: int) -> dict[str, object]:
    """A command's limits count what is spent after its first `since` events."""
    if orders.files:
        project.backend.trees.put(orders.files)
    files = project.postgres.orders(id).get("files") or orders.files
    return orders.model_dump() | {"files": files, "since": since}


def _open(project: TeamProject, empty: Debate, events: Sequence[Event]) -> None:
    debate, sharing = empty.after(*events), sharing_of(empty)
    with project.locks.exclusive(debate.format) if sharing.is_one_at_a_time else nullcontext():
        if sharing.is_one_at_a_time:
            for other in project.log.find(record=debate.record, limit=1):
                if not other.outcome or other.key != debate.key:
                    raise InputError(
                        f"Someone has just opened {other.id} on this topic. Run the command again."
                    )
        project.mailbox.open(empty, *events)
    stop = Interrupted(reason=f"It was replaced by {debate.id}, which has newer code.", at_once=True)

    def if_replaced(old: Debate) -> Sequence[Event]:
        return [stop] if not (old.closed or old.interruption) and sharing.replaces(debate, old) else ()

    recent = (
        project.log.find(format=debate.format, lineage=debate.lineage, limit=_RECENT)
        if debate.lineage
        else []
    )
    # Only those before it: of two that are opened at once, one must survive.
    for earlier in list(dropwhile(lambda summary: summary.id != debate.id, recent))[1:]:
        if not earlier.outcome:
            project.mailbox.change(earlier.id, if_replaced)
