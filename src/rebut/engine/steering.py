"""What a person can do to a debate once it has begun."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal, Unpack, get_args

from rebut.core.debate import Continuation, Debate
from rebut.core.events import Decided, Event, Interrupted, Resumed
from rebut.engine import pruning
from rebut.engine.format import format_named, formats
from rebut.engine.launcher import Launcher, Options
from rebut.engine.project import Project, Root
from rebut.engine.queued import launcher_for
from rebut.engine.records import Record
from rebut.engine.result import Result
from rebut.errors import InputError
from rebut.store.protocols import ENGINE, Summary
from rebut.text.quoting import printable


def resume(
    id: str,
    *,
    how: Continuation = "resume",
    note: str = "",
    guards: Sequence[str] = (),
    **options: Unpack[Options],
) -> Result:
    """Go on with an interrupted debate at the very turn that is missing; with a pair, in another way too."""
    if how not in get_args(Continuation):
        raise InputError(f"{how!r} is no way to continue. Give {', '.join(get_args(Continuation))}.")
    guards = [guards] if isinstance(guards, str) else guards
    if not all(guard.strip() for guard in guards):
        raise InputError("A --guard is empty. Give the command that runs the project's tests.")
    with Project(options.get("root")) as project:
        summary = project.locate(id)
        if successor := project.successor(summary):
            raise InputError(f"{successor.id} has taken the place of {summary.id}. Use that one.")
        logged = project.mailbox.look(summary.id) if project.is_logged(summary.id) else None
        if logged:
            logged.continuation(how, Resumed())  # Refuses before anything is set up.
            _at_rest(project, summary.id)
        config_tree = logged.config_tree if logged else None
        with launcher_for(project, options, config_tree=config_tree, id=summary.id) as launcher:
            debate = logged or format_named(summary.format).adopt(launcher, summary.id, how)
            if not debate:
                return project.result(summary.id)
            return _go_on(launcher, debate, how, launcher.resumed(printable(note)), guards)


def _go_on(
    launcher: Launcher, debate: Debate, how: Continuation, resumed: Resumed, guards: Sequence[str]
) -> Result:
    project, id, format = launcher.project, debate.id, format_named(debate.format)
    new_guards = debate.with_guards(guards) if guards else ()
    if goes_on := not debate.after(*debate.continuation(how, resumed)).closed:
        format.reseat(launcher, debate)
    launcher.claim(id)
    launcher.prepare()
    is_logged = project.is_logged(id)
    latest = project.mailbox.look(id) if is_logged else debate
    # Else two who ask at once for another round would get one each.
    if latest.every(Resumed) != debate.every(Resumed):
        raise InputError(f"Another process has just continued {id}. See `rebut show {id}`.")
    missed = format.catch_up(launcher, latest, goes_on=goes_on)

    def going_on(debate: Debate) -> list[Event]:
        return [*launcher.joins(debate), *missed, *new_guards, *debate.continuation(how, resumed)]

    if is_logged:
        project.mailbox.change(id, going_on)
    else:
        format.log_adopted(project, debate.after(*going_on(debate)))
    return format.run(launcher, id) if goes_on else project.result(id)


def verdict(
    id: str,
    decision: Literal["accept", "modify", "reject"],
    *,
    reason: str,
    require: Sequence[str] = (),
    root: Root = None,
) -> Result:
    """Settle a debate that waits for a person."""
    if decision not in ("accept", "modify", "reject"):
        raise InputError(f"{decision!r} is no decision. Give accept, modify or reject.")
    required = tuple(map(printable, [require] if isinstance(require, str) else require))
    decided = Decided(decision=decision, reason=require_reason(reason), required=required)
    with Project(root) as project:
        summary = project.locate(id)
        if project.is_logged(summary.id):
            project.mailbox.change(summary.id, lambda debate: debate.verdict(decided))
        else:
            project.shared_records[summary.format].settle(summary.id, decided)
        return project.result(summary.id)


def check_verdict(id: str, *, root: Root = None) -> None:
    """Raises what `verdict` would, so that nobody is asked for one in vain."""
    with Project(root) as project:
        summary = project.locate(id)
        if project.is_logged(summary.id):
            project.mailbox.look(summary.id).verdict(Decided(decision="reject", reason=""))
        else:
            project.shared_records[summary.format].check_verdict(summary.id)


def cancel(id: str, *, root: Root = None) -> Result:
    """Stop a debate's agents at once. It can be resumed."""
    stop = Interrupted(reason="It was cancelled.", at_once=True)
    with Project(root) as project:
        return project.result(
            project.mailbox.change(project.find(id).id, lambda d: () if d.closed else [stop]).id
        )


def delete(id: str, *, root: Root = None) -> str:
    """Remove for good a debate, its record and the code that only it held, and give its whole id."""
    with Project(root) as project:
        id = _remove(project, id)
        pruning.free(project.root)
        return id


def prune(*, delete: Sequence[str] = (), root: Root = None) -> int:
    """Delete these debates, then free all the frozen code that can go. Gives the bytes freed."""
    with Project(root) as project:
        for id in delete:
            _remove(project, id)
        return pruning.free(project.root, old_files=True)


def ended_before(days: int, *, root: Root = None) -> list[str]:
    """This machine's debates that began over `days` ago, have ended, and wait for nobody. Oldest first."""
    limit = datetime.now(UTC) - timedelta(days=days)
    with Project(root) as project:
        return [
            debate.id
            for debate in reversed(project.debates())
            if debate.logged and debate.outcome and datetime.fromisoformat(debate.created) < limit
            if not (project.team and project.team.holds(debate.id))
            if (format := formats().get(debate.format))
            and not format.awaits_decision(debate.outcome, debate.details)
        ]


def _remove(project: Project, id: str) -> str:
    summary = _at_rest(project, id)
    if any(project.locks.is_leased(summary.id, name) for name in (ENGINE, *summary.needs)):
        raise InputError(f"{summary.id} is running. Stop it first, or wait for its end.")
    shares_record = project.successor(summary)
    is_logged = project.is_logged(summary.id)
    if records := project.shared_records.get(summary.format):
        records.remove(summary.id)
    if not is_logged:
        return summary.id
    project.log.delete(summary.id)
    if not shares_record:
        Record(project.root, summary.record).remove()
        for earlier in project.log.find(record=summary.record, limit=1):
            project.result(earlier.id)
    return summary.id


def _at_rest(project: Project, id: str) -> Summary:
    summary = project.locate(id)
    if summary.stopped or summary.outcome:
        project.locks.let_runner_leave(summary.id)
    return summary


def require_reason(reason: str) -> str:
    if not reason.strip():
        raise InputError("The reason is empty. Say why with --reason, for whoever reads the record.")
    return printable(reason.strip())
