"""What a person can do to a debate once it has begun."""

from collections.abc import Sequence
from typing import Literal, Unpack, get_args

from rebut.api.host import Host, Options
from rebut.api.project import Project, Root
from rebut.api.result import Result
from rebut.core.debate import Continuation
from rebut.core.events import Decided, Interrupted
from rebut.core.quoting import printable
from rebut.errors import InputError
from rebut.formats.pair.folder import Verdict
from rebut.formats.pair.steering import check_deciding
from rebut.log.locks import ENGINE
from rebut.log.summary import Summary
from rebut.records import Record


def resume(id: str, *, how: Continuation = "resume", note: str = "", **options: Unpack[Options]) -> Result:
    """Go on with an interrupted debate at the very turn that is missing; with a pair, in another way too."""
    if how not in get_args(Continuation):
        raise InputError(f"{how!r} is no way to continue. Give {', '.join(get_args(Continuation))}.")
    with Project(options.get("root")) as project:
        if (found := project.locate(id)).format == "pair":
            from rebut.api.pair import continued

            return continued(project, found.id, how, printable(note), options)
        summary = _at_rest(project, found.id)
        if successor := project.successor(summary):
            raise InputError(f"{successor.id} has taken the place of {summary.id}. Use that one.")
        debate = project.mailbox.look(summary.id)
        with Host(project, options, config_tree=debate.config_tree) as host:
            resumed = host.resumed(printable(note))
            if debate.after(*debate.continuation(how, resumed)).closed is None:
                # A seat that another process is running, as in a duel that each side joined, stays there.
                seats = [name for name in debate.seats if not project.locks.is_leased(debate.id, name)]
                host.cast(seats, debate.seats)
            host.claim(debate.id)
            host.prepare()
            project.mailbox.change(debate.id, lambda d: [*d.continuation(how, resumed), *host.joins(d)])
            return host.run(debate.id)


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
        if project.is_logged(id := project.locate(id).id):
            project.mailbox.change(id, lambda debate: debate.verdict(decided))
        else:
            with project.locks.exclusive(id):
                check_deciding(folder := project.shelf.folder(id))
                project.folders.settle(folder, Verdict(decision, "human", decided.reason, decided.required))
        return project.result(id)


def check_verdict(id: str, *, root: Root = None) -> None:
    """Raises what `verdict` would, so that nobody is asked for one in vain."""
    with Project(root) as project:
        if project.is_logged(id := project.locate(id).id):
            project.mailbox.look(id).verdict(Decided(decision="reject", reason=""))
        else:
            check_deciding(project.shelf.folder(id))


def cancel(id: str, *, root: Root = None) -> Result:
    """Stop a debate's agents at once. It can be resumed."""
    stop = Interrupted(reason="It was cancelled.", at_once=True)
    with Project(root) as project:
        return project.result(
            project.mailbox.change(project.find(id).id, lambda d: () if d.closed else [stop]).id
        )


def delete(id: str, *, root: Root = None) -> str:
    """Remove a debate and its record for good, and give its whole id."""
    with Project(root) as project:
        summary = _at_rest(project, id)
        if any(project.locks.is_leased(summary.id, name) for name in (ENGINE, *summary.needs)):
            raise InputError(f"{summary.id} is running. Stop it first, or wait for its end.")
        shares_record = project.successor(summary)
        is_logged = project.is_logged(summary.id)
        if summary.format == "pair":
            # All of it: anything left there would be listed as a damaged debate.
            project.folders.remove(summary.id)
        if not is_logged:
            return summary.id
        project.log.delete(summary.id)
        if not shares_record:
            Record(project.root, summary.record).remove()
            earlier = [other for other in project.log.summaries() if other.record == summary.record]
            if earlier:
                project.result(earlier[-1].id)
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
