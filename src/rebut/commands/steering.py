"""What a person can do to a debate of any format once it has begun."""

from datetime import UTC, datetime, timedelta

from rebut.commands import fix, pair, pruning
from rebut.commands.launcher import Launcher
from rebut.commands.project import Project
from rebut.commands.requests import DebateRequest, PruneRequest, Request, ResumeRequest, VerdictRequest
from rebut.core.debate import Debate
from rebut.core.events import Decided, Event, Interrupted, Resumed
from rebut.engine.result import Listing, Result
from rebut.errors import InputError
from rebut.formats import FORMATS, format_named
from rebut.formats.pair.debate import Pair
from rebut.formats.pair.ratchet.folder import Verdict, check_deciding
from rebut.text.quoting import printable


def debates(project: Project, request: Request) -> list[Listing]:
    """The project's debates, newest first."""
    return project.debates()


def show(project: Project, request: DebateRequest) -> Result:
    """A debate as it stands. `id` may be any unique prefix."""
    return project.result(request.id)


def resume(project: Project, request: ResumeRequest) -> Result:
    """Go on with an interrupted debate at the very turn that is missing; with a pair, in another way too."""
    summary = pruning.at_rest(project, request.id)
    if successor := project.successor(summary):
        raise InputError(f"{successor.id} has taken the place of {summary.id}. Use that one.")
    if summary.format == Pair.format:
        with pair.resumed(project, request, summary.id) as launcher:
            return run(project, launcher, summary.id) if launcher else project.result(summary.id)
    debate = project.mailbox.look(summary.id)
    _require_resumable(debate, request)
    with project.launcher(request, debate.config_tree) as launcher:
        # A seat that another process is running, as in a duel that each side joined, stays there.
        free = [name for name in debate.seats if not project.locks.is_leased(debate.id, name)]
        launcher.assign(free, debate.seats)
        launcher.claim(debate.id)
        launcher.prepare()

        def resuming(latest: Debate) -> list[Event]:
            if latest.every(Resumed) != debate.every(Resumed):
                raise InputError(
                    f"Another process has just continued {debate.id}. See `rebut show {debate.id}`."
                )
            _require_resumable(latest, request)
            return [*launcher.joins(latest), launcher.resumed(printable(request.note))]

        project.mailbox.change(debate.id, resuming)
        return run(project, launcher, debate.id)


def run(project: Project, launcher: Launcher, id: str) -> Result:
    """Run a debate that is open already, as the command that opened it would."""
    if isinstance(debate := project.mailbox.look(id), Pair):
        return (fix.run if debate.opened.fixing else pair.run)(project, launcher, id)
    return pruning.run_and_prune(project, launcher, id)


def _require_resumable(debate: Debate, request: ResumeRequest) -> None:
    id, format = debate.id, debate.format
    if request.how != "resume":
        raise InputError(f"A {format} has no --{request.how}. Run `rebut continue {id}` without it.")
    if debate.closed and debate.closed.outcome not in format_named(format).can_continue:
        raise InputError(
            f"{id} has ended as {debate.closed.outcome}, so there is nothing to continue. "
            f"Read it with `rebut show {id}`."
        )
    if request.guards:
        raise InputError(f"A {format} cannot change its guards. Start a new one with --guard.")


def verdict(project: Project, request: VerdictRequest) -> Result:
    """Settle a debate that waits for a person."""
    id, reason = project.locate(request.id).id, printable(request.reason.strip())
    decided = Decided(
        decision=request.decision, reason=reason, required=tuple(map(printable, request.require))
    )
    if project.is_logged(id):
        project.mailbox.change(id, lambda debate: debate.verdict(decided))
    else:
        with project.locks.exclusive(id):
            check_deciding(folder := project.folders.whole(id))
            project.folders.settle(folder, Verdict(decided.decision, "human", reason, decided.required))
    return project.result(id)


def check_verdict(project: Project, id: str) -> None:
    """Raises what `verdict` would, so that nobody is asked for one in vain."""
    if project.is_logged(id := project.locate(id).id):
        project.mailbox.look(id).verdict(Decided(decision="reject", reason=""))
    else:
        check_deciding(project.folders.whole(id))


def cancel(project: Project, request: DebateRequest) -> Result:
    """Stop a debate's agents at once. It can be resumed."""
    id, stop = project.find(request.id).id, Interrupted(reason="It was cancelled.", at_once=True)
    project.mailbox.change(id, lambda debate: () if debate.closed else [stop])
    return project.result(id)


def delete(project: Project, request: DebateRequest) -> str:
    """Remove for good a debate, its record and the code that only it held, and give its whole id."""
    id = project.perform(pruning.remove, request)
    pruning.free(project.root)
    return id


def prune(project: Project, request: PruneRequest) -> int:
    """Delete the debates in `delete`, then free all the frozen code that can go. Gives the bytes freed."""
    for id in request.delete:
        project.perform(pruning.remove, DebateRequest(id))
    return pruning.free(project.root, old_files=True)


def ended_before(project: Project, days: int) -> list[str]:
    """The debates that began over `days` ago, have ended, and wait for nobody. Oldest first."""
    limit = datetime.now(UTC) - timedelta(days=days)
    return [
        debate.id
        for debate in reversed(project.debates())
        if debate.logged and debate.outcome and datetime.fromisoformat(debate.created) < limit
        if (format := FORMATS.get(debate.format))
        and not format.awaits_decision(debate.outcome, debate.details)
    ]
