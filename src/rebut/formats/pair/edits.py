"""What a pair debate did to the user's files, and taking it back."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rebut.engine.project import Project, Root
from rebut.errors import InputError
from rebut.formats.pair.attempts import Edit
from rebut.formats.pair.checkout import Checkout
from rebut.formats.pair.debate import Pair
from rebut.formats.pair.events import Redone, Undone
from rebut.formats.pair.running import require_no_other
from rebut.git.reverting import Revert
from rebut.store.locks import ENGINE


@dataclass(frozen=True)
class RoundDiff:
    round: int
    diff: str
    set_aside: bool
    """The round came before a restart."""


@dataclass(frozen=True)
class Reverted:
    id: str
    files: list[str]


def diffs(id: str, *, root: Root = None) -> list[RoundDiff]:
    """Each round's edits, up to this moment for a turn that is under way or was cut short."""
    with Project(root) as project:
        pair, checkout = _pair(project, id), Checkout(project.root)
        if pair.attempt.editing_from and checkout.is_on_branch(pair):
            pair = pair.after(*checkout.moved(pair))
        applied = [RoundDiff(0, checkout.diff(e.before, e.after), False) for e in pair.edits if not e.round]
        return applied + [
            RoundDiff(edit.round, checkout.diff(edit.before, edit.after), attempt is not pair.attempt)
            for attempt in pair.attempts
            for edit in _joined(attempt.edits)
        ]


def undo(id: str, *, round: int | None = None, force: bool = False, root: Root = None) -> Reverted:
    """Take back a debate's edits, or one round's. `force` overwrites later changes that clash."""
    with _held(id, root) as (project, pair, checkout):
        cut_short = checkout.moved(pair) if pair.attempt.editing_from else []
        pair = pair.after(*cut_short)
        if round is not None and not 1 <= round <= pair.round.number:
            raise InputError(f"{pair.id} has no round {round}. Give 1 to {pair.round.number}.")
        since_restart = len(pair.edits) - len(pair.attempt.edits)
        chosen = {
            place: edit
            for place, edit in pair.standing_edits.items()
            if round is None or (edit.round == round and place >= since_restart)
        }
        if not chosen:
            return Reverted(pair.id, [])
        if not force:
            _refuse_mixed(checkout, pair, chosen.values())
        plan = _planned(checkout, [(edit.before, edit.after) for edit in chosen.values()], force)
        before, after = plan.save()
        # Logged first, so that even an undo that is killed half-way can be taken back.
        project.mailbox.add(pair.id, *cut_short, Undone(edits=tuple(chosen), before=before, after=after))
        return Reverted(pair.id, plan.apply())


def redo(id: str, *, force: bool = False, root: Root = None) -> Reverted:
    """Take back the last undo."""
    with _held(id, root) as (project, pair, checkout):
        if not pair.undone:
            raise InputError(f"No edit of {pair.id} is undone, so there is nothing to redo.")
        cut_short = checkout.moved(pair) if pair.attempt.editing_from else []
        files = _planned(checkout, [(pair.undone[-1].before, pair.undone[-1].after)], force).apply()
        project.mailbox.add(pair.id, *cut_short, Redone())
        return Reverted(pair.id, files)


def _pair(project: Project, id: str) -> Pair:
    id = project.locate(id).id
    if not project.is_logged(id):
        raise InputError(f"{id} was not run here, so no edits of it were saved. Use `git log -p`.")
    # A review stands for the last `rebut fix` of it.
    fixes = project.log.find(format="pair", lineage=id, limit=1)
    if not isinstance(debate := project.mailbox.look(fixes[0].id if fixes else id), Pair):
        raise InputError(f"{id} is a {debate.format}, and only a pair debate edits files.")
    return debate


@contextmanager
def _held(id: str, root: Root) -> Iterator[tuple[Project, Pair, Checkout]]:
    with Project(root) as project:
        pair, checkout = _pair(project, id), Checkout(project.root)
        id = pair.id
        if pair.closed or pair.interruption:
            project.locks.let_runner_leave(id)
        if not (lease := project.locks.lease(id, ENGINE)):
            raise InputError(f"{id} is running. Stop it first, or wait for its end.")
        with lease:
            require_no_other(project, id)
            checkout.require_branch(pair := _pair(project, id))
            yield project, pair, checkout


def _refuse_mixed(checkout: Checkout, pair: Pair, edits: Iterable[Edit]) -> None:
    mixed = {change.path for e in edits if e.is_mixed for change in checkout.changes(e.before, e.after)}
    if mixed:
        raise InputError(
            f"{pair.id} stopped in a generative turn before it could save your files, so it cannot tell the "
            f"seat's edits from yours in {', '.join(sorted(mixed))}. Nothing was touched. Read "
            f"`rebut show {pair.id} --diff`, and add --force to take all of that back."
        )


def _planned(checkout: Checkout, spans: list[tuple[str, str]], force: bool) -> Revert:
    plan = Revert.of(checkout, spans)
    if plan.conflicts and not force:
        raise InputError(
            f"Later changes to {', '.join(sorted(plan.conflicts))} overlap with these edits, so nothing was "
            "touched. Add --force to overwrite those changes."
        )
    return plan


def _joined(edits: list[Edit]) -> list[Edit]:
    """A turn that was cut short and then resumed reads as one."""
    joined: list[Edit] = []
    for edit in edits:
        goes_on = joined and (joined[-1].round, joined[-1].after) == (edit.round, edit.before)
        joined.append(Edit(edit.round, joined.pop().before, edit.after) if goes_on else edit)
    return joined
