"""Starting a pair debate, and continuing one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Unpack, cast, get_args

from rebut.compat.ratchet.folder import ADVERSARIAL, GENERATIVE, TIEBREAKER
from rebut.compat.ratchet.folders import Folders
from rebut.compat.ratchet.terms import Policy, Terms
from rebut.compat.ratchet.workflow import BUILT_IN, MAX_ROUNDS, Workflow, policy_named
from rebut.core.code import Guard
from rebut.core.debate import Debate
from rebut.core.events import Event
from rebut.core.quoting import printable
from rebut.engine.journal import now
from rebut.engine.launcher import Launcher, Options
from rebut.engine.project import Project
from rebut.engine.result import Result
from rebut.errors import InputError, RebutError
from rebut.formats.pair.checkout import Checkout
from rebut.formats.pair.rules.debate import Pair
from rebut.formats.pair.rules.events import PairOpened

MAX_TASK_CHARS = 50_000

_WORST_FIRST = (4, 1, 3, 0)
_MOST_NAMED = 20


class NoPairFits(InputError):
    def __init__(self, why: str, names: Sequence[str]) -> None:
        super().__init__(f"{why} Choose one with --pair: {', '.join(names)}.")
        self.why, self.names = why, names


def pair(
    task: str | None = None,
    *,
    name: str | None = None,
    base: str | None = None,
    max_rounds: int | None = None,
    escalation: str | None = None,
    guards: Sequence[str] = (),
    **options: Unpack[Options],
) -> Result:
    """Have one agent make or defend a change, and another attack it.

    With no `name`, each of the project's pairs that fits the change gets a debate. The result is then the
    worst of theirs, and lists them all under `details["debates"]`.
    """
    task = printable(task or "").strip()
    if len(task) > MAX_TASK_CHARS:
        raise InputError(f"The task is over {MAX_TASK_CHARS:,} characters. Put it in a file, and name that.")
    flags = _flags(max_rounds, escalation, [guards] if isinstance(guards, str) else guards)
    with Project(options.get("root")) as project, Launcher(project, options) as launcher:
        workflow, checkout = Workflow.load(project.root), Checkout(project.root)
        fork = checkout.fork(base)
        changed = checkout.changed_from(fork.tree)
        if not task and not changed:
            raise InputError(f"Nothing differs from {fork.ref}. Give a TASK, or name an earlier --base.")
        names = [name] if name is not None else _fitting(workflow, changed, task, options)
        # All are read before any seat can edit.
        agenda = [workflow.terms(name).model_copy(update=flags) for name in names]
        results: list[Result] = []
        for terms in agenda:
            if left_out := [] if guards else workflow.guards_left_out(terms.pair):
                launcher.watcher.note(f"Not run, being for another phase or component: {_some(left_out)}.")
            _assign(launcher, terms, None)
            launcher.prepare()
            if task and launcher.seats[GENERATIVE].small:
                launcher.watcher.note("A small local model seldom gets a task done. --agent chooses another.")
            results.append(run(launcher, _open(launcher, checkout.opening(launcher, task, terms, fork))))
            if results[-1].status != "complete":
                break
        return _worst(results, names[len(results) :]) if len(names) > 1 else results[0]


def reseat(launcher: Launcher, pair: Pair) -> None:
    Checkout(launcher.project.root).require_branch(pair)
    _assign(launcher, pair.terms, pair)


def catch_up(launcher: Launcher, pair: Pair, *, goes_on: bool) -> Sequence[Event]:
    checkout = Checkout(launcher.project.root)
    moved = checkout.moved(pair) if checkout.is_on_branch(pair) else []
    if goes_on and (paths := [path for event in moved for path in event.paths]):
        launcher.watcher.note(f"Changed since it last saved your files: {_some(paths)}.")
    return moved


def run(launcher: Launcher, id: str) -> Result:
    checkout = Checkout(launcher.project.root)

    def cut_short(debate: Debate) -> Sequence[Event]:
        pair = cast(Pair, debate)
        has_stopped = not launcher.options.get("detach") and not pair.seats[GENERATIVE].is_open
        return checkout.moved(pair) if has_stopped and pair.attempt.editing_from else ()

    try:
        launcher.run(id)
    finally:
        # Saved at once, so that what the user changes from now on is not taken for the seat's work.
        with suppress(RebutError):
            launcher.project.mailbox.change(id, cut_short)
    return launcher.project.result(id)


def _flags(max_rounds: int | None, escalation: str | None, guards: Sequence[str]) -> dict[str, object]:
    """The terms that the user set, in place of the workflow's."""
    flags: dict[str, object] = {}
    if max_rounds is not None:
        if not 1 <= max_rounds <= MAX_ROUNDS:
            raise InputError(f"--max-rounds is {max_rounds}. Give 1 to {MAX_ROUNDS}.")
        flags["max_rounds"] = max_rounds
    if escalation is not None:
        if policy_named(escalation) not in get_args(Policy):
            raise InputError(f"--escalation is {escalation!r}. Give one of: {', '.join(get_args(Policy))}.")
        flags["escalation"] = policy_named(escalation)
    if not all(command.strip() for command in guards):
        raise InputError("A --guard is empty. Give the command that runs the project's tests.")
    if guards:
        commands = dict.fromkeys(map(printable, guards))
        flags |= {"guards": tuple(Guard(name=c, commands=(c,)) for c in commands), "entry_guards": ()}
    return flags


def _fitting(workflow: Workflow, changed: Sequence[str], task: str, options: Options) -> list[str]:
    enabled = workflow.enabled
    # The project's own settings are no reason to call a pair.
    fitting = workflow.fitting([path for path in changed if not path.startswith(".ratchet/")])
    if len(fitting) > 1 and options.get("detach"):
        raise NoPairFits("Several pairs fit this change, and a detached command runs only one.", fitting)
    if fitting or not enabled:
        return fitting or [BUILT_IN]
    if task and len(enabled) == 1:
        return enabled
    raise NoPairFits("No pair's scope matches a changed file.", list(dict.fromkeys([*enabled, BUILT_IN])))


def _assign(launcher: Launcher, terms: Terms, before: Pair | None) -> None:
    seats = before.seats if before else {}
    given = launcher.options.get("agents") or ()
    has_three = TIEBREAKER in seats or (not isinstance(given, str) and len(given) > 2)
    breaks_ties = has_three or terms.escalation in ("tiebreaker", "both")
    launcher.assign([GENERATIVE, ADVERSARIAL, *([TIEBREAKER] if breaks_ties else [])], seats)
    for name, seat in launcher.seats.items():
        if seat.agent == "claude" and name in terms.models:
            launcher.fill(seat, f"claude:{terms.models[name]}")


def _open(launcher: Launcher, opened: PairOpened) -> str:
    project, stem = launcher.project, f"{opened.terms.pair}-{now():%Y%m%dT%H%M%S}"
    with project.locks.exclusive("pairs"):
        ids = (f"{stem}-{n}" if n > 1 else stem for n in count(1))
        id = next(id for id in ids if not project.is_logged(id) and not Folders(project.root).holds(id))
        launcher.claim(id)
        debate = project.mailbox.open(Pair(id), opened, *launcher.joins())
    # Better to hear now that the folder cannot be written than after the last round.
    project.mailbox.write_record(debate)
    return id


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _worst(results: Sequence[Result], not_begun: Sequence[str]) -> Result:
    worst = min(results, key=lambda result: _WORST_FIRST.index(result.exit_status))
    lines = [f"  - {r.id}: {r.outcome or r.status} ({r.details['verdict'] or 'pending'})" for r in results]
    lines += [f"  - {name}: not begun. Run it with --pair {name}" for name in not_begun]
    return replace(
        worst,
        details=worst.details | {"debates": [r.to_json() for r in results], "not_begun": list(not_begun)},
        conclusion="\n".join(["Each pair that fits the change:", *lines, "", worst.conclusion]),
    )
