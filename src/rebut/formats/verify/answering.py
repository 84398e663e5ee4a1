"""A person's answers to a finding: accepting it, calling it a false alarm, or arguing against it."""

from collections.abc import Sequence
from typing import Unpack, cast

from rebut.core.debate import Debate
from rebut.core.events import Event, Seat
from rebut.engine.launcher import Options
from rebut.engine.project import Project, Root
from rebut.engine.queued import launcher_for
from rebut.engine.result import Result
from rebut.engine.steering import require_reason
from rebut.errors import InputError
from rebut.formats.verify import waiver_file
from rebut.formats.verify.debate import Verify
from rebut.formats.verify.following import successors, verify_named

MAX_REASON_CHARS = 20_000


def waive(id: str, finding: str, *, reason: str, false_alarm: bool = False, root: Root = None) -> Result:
    """Accept a finding, or mark it as a false alarm: here and in later debates, until its code changes."""
    reason = require_reason(reason)
    with Project(root) as project:
        verify = verify_named(project, id)
        granted = verify.waivers(finding, reason, false_alarm=false_alarm)
        # A server may refuse the waiver, and then the file must not have it.
        if is_shared := bool(project.team and project.team.holds(verify.id)):
            project.mailbox.change(verify.id, lambda latest: cast(Verify, latest).waive(granted))
        waiver_file.add(project, granted)
        if not is_shared:
            project.mailbox.change(verify.id, lambda latest: cast(Verify, latest).waive(granted))
        return project.result(verify.id)


def dispute(id: str, finding: str, *, reason: str, **options: Unpack[Options]) -> Result:
    """Have two seats answer an argument against one finding. It is dismissed if both give way."""
    if len(reason := require_reason(reason)) > MAX_REASON_CHARS:
        raise InputError(f"The reason is over {MAX_REASON_CHARS:,} characters. Shorten it.")
    with Project(options.get("root")) as project:
        named = verify_named(project, id)
        oldest = named.fault(finding).oldest
        # Later verifies take a finding from the last one, so that is where its answer must stand.
        places = (
            (v, case.id)
            for v in successors(project, named)
            for case in sorted(v.cases.values(), key=lambda case: case.id != oldest.id)
            if case.fingerprint == oldest.fingerprint and v.id != named.id
        )
        verify, finding = next(places, (named, finding))
        seats = verify.dispute(finding, reason).seats
        project.locks.let_runner_leave(verify.id)
        with launcher_for(project, options, config_tree=verify.config_tree, id=verify.id) as launcher:
            if verify is not named:
                launcher.watcher.note(f"{verify.id} has followed {named.id}, so the dispute is heard there.")
            launcher.assign(seats, _last_seats(project, verify))
            launcher.claim(verify.id)
            launcher.prepare()

            def disputing(latest: Debate) -> Sequence[Event]:
                return [
                    *launcher.joins(latest),
                    cast(Verify, latest).dispute(finding, reason),
                    launcher.resumed(),
                ]

            project.mailbox.change(verify.id, disputing)
            return launcher.run(verify.id)


def _last_seats(project: Project, verify: Verify) -> dict[str, Seat]:
    """A recheck has none of its own."""
    follows = verify.opened.memory.follows
    if verify.seats or not (follows and project.is_logged(follows[0])):
        return verify.seats
    return _last_seats(project, verify_named(project, follows[0]))
