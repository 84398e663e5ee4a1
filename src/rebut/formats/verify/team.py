"""A verify on a team's server."""

from collections.abc import Mapping, Sequence
from typing import Any

from rebut.core.events import Event, Resumed
from rebut.core.scope import ScopeRead
from rebut.core.standings import LIVE
from rebut.engine.project import Project
from rebut.errors import InputError
from rebut.files import STATE_FOLDER
from rebut.formats.verify.debate import Verify
from rebut.formats.verify.events import Disputed, Waived
from rebut.formats.verify.following import successors
from rebut.team.sharing import Action, Sharing


def _waived(verify: Verify, asked: Sequence[Waived]) -> Sequence[Event]:
    if not verify.closed:
        raise InputError(f"{verify.id} has not ended. Waive its findings once it has.")
    return verify.waive([event.waiver for event in asked])


def _disputed(verify: Verify, asked: Sequence[Disputed]) -> Sequence[Event]:
    return [verify.dispute(asked[0].finding, asked[0].reason), Resumed()]


def _waive(project: Project, verify: Verify, finding: str, reason: str) -> Sequence[Event]:
    return _waived(verify, [Waived(waiver=waiver) for waiver in verify.waivers(finding, reason)])


def _dispute(project: Project, verify: Verify, finding: str, reason: str) -> Sequence[Event]:
    # A repository on the server has no commits, so this passes over verifies of a detached HEAD.
    if (latest := successors(project, verify)[0]).id != verify.id:
        raise InputError(
            f"{latest.id} has followed {verify.id}. Dispute the finding there, or with `rebut dispute`."
        )
    return _disputed(verify, [verify.dispute(finding, reason)])


def _is_live(verify: Verify, finding: Mapping[str, Any]) -> bool:
    return bool(verify.closed) and finding["standing"] in LIVE


def _replaces(new: Verify, old: Verify) -> bool:
    """Only a commit replaces a commit: two people's uncommitted work on one branch is not a newer push."""
    now, then = new.opened.revision, old.opened.revision
    if not (now and then and new.base) or new.opened.is_recheck or new.opened.goal != old.opened.goal:
        return False
    is_push = now.head_commit and then.head_commit and (now.branch or now.pull_request)
    # A job that is run again brings an older commit.
    is_newer = (now.committed_at or 0) >= (then.committed_at or 0)
    return bool(is_push) and is_newer and new.tree != old.tree


SHARING = Sharing(
    records=f"{STATE_FOLDER}/logs/",
    opening=(ScopeRead,),
    decisions={Waived: _waived, Disputed: _disputed},
    actions={
        "waive": Action("Waive", _is_live, _waive),
        "dispute": Action(
            "Dispute", lambda verify, found: _is_live(verify, found) and bool(verify.seats), _dispute
        ),
    },
    replaces=_replaces,
)
