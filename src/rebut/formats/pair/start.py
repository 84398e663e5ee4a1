"""Starting a pair debate, and continuing one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack, get_args

from rebut.core.events import Event
from rebut.core.tasks import Guard
from rebut.engine.launcher import Launcher, Options
from rebut.engine.project import Project
from rebut.engine.result import Result
from rebut.errors import InputError, some_of
from rebut.formats.pair.checkout import Checkout
from rebut.formats.pair.debate import Pair
from rebut.formats.pair.events import Policy, Terms
from rebut.formats.pair.ratchet.folder import ADVERSARIAL, GENERATIVE, TIEBREAKER
from rebut.formats.pair.ratchet.workflow import BUILT_IN, MAX_ROUNDS, Workflow, policy_named
from rebut.formats.pair.running import open_pair, require_no_other, run
from rebut.text.quoting import printable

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
    flags, given = flags_of(max_rounds, escalation), Guard.each_of(guards)
    with Project(options.get("root")) as project, Launcher(project, options) as launcher:
        require_no_other(project)
        workflow, checkout = Workflow.load(project.root), Checkout(project.root)
        fork = checkout.fork(base)
        changed = checkout.changed_from(fork.tree)
        if not task and not changed:
            raise InputError(f"Nothing differs from {fork.ref}. Give a TASK, or name an earlier --base.")
        names = [name] if name is not None else _fitting(workflow, changed, task, options)
        # All are read before any seat can edit.
        agenda = [guarded(workflow.terms(name), given, launcher).model_copy(update=flags) for name in names]
        results: list[Result] = []
        for terms in agenda:
            if left_out := [] if guards else workflow.guards_left_out(terms.pair):
                launcher.watcher.note(
                    f"Not run, being for another phase or component: {some_of(left_out, _MOST_NAMED)}."
                )
            assign(launcher, terms, None)
            launcher.prepare()
            if task and launcher.seats[GENERATIVE].small:
                launcher.watcher.note("A small local model seldom gets a task done. --agent chooses another.")
            results.append(run(launcher, open_pair(launcher, checkout.opening(launcher, task, terms, fork))))
            if results[-1].status != "complete":
                break
        return _worst(results, names[len(results) :]) if len(names) > 1 else results[0]


def reseat(launcher: Launcher, pair: Pair) -> None:
    Checkout(launcher.project.root).require_branch(pair)
    require_no_other(launcher.project, pair.id)
    if pair.has_seats:
        assign(launcher, pair.terms, pair)


def catch_up(launcher: Launcher, pair: Pair, *, goes_on: bool) -> Sequence[Event]:
    checkout = Checkout(launcher.project.root)
    moved = checkout.moved(pair) if checkout.is_on_branch(pair) else []
    if goes_on and (paths := [path for event in moved for path in event.paths]):
        launcher.watcher.note(f"Changed since it last saved your files: {some_of(paths, _MOST_NAMED)}.")
    return moved


def flags_of(max_rounds: int | None, escalation: str | None) -> dict[str, object]:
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
    return flags


def guarded(terms: Terms, given: tuple[Guard, ...], launcher: Launcher) -> Terms:
    if given:
        return terms.guarded_by(given)
    listed = [guard.commands for guard in terms.guards if guard.blocking]
    configured = [guard for guard in Guard.each_of(launcher.config.guards) if guard.commands not in listed]
    return terms.model_copy(update={"guards": (*configured, *terms.guards)})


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


def assign(launcher: Launcher, terms: Terms, before: Pair | None) -> None:
    seats = before.seats if before else {}
    given = launcher.options.get("agents") or ()
    has_three = TIEBREAKER in seats or (not isinstance(given, str) and len(given) > 2)
    breaks_ties = has_three or terms.escalation in ("tiebreaker", "both")
    launcher.assign([GENERATIVE, ADVERSARIAL, *([TIEBREAKER] if breaks_ties else [])], seats)
    for name, seat in launcher.seats.items():
        if seat.agent == "claude" and name in terms.models:
            launcher.fill(seat, f"claude:{terms.models[name]}")


def _worst(results: Sequence[Result], not_begun: Sequence[str]) -> Result:
    worst = min(results, key=lambda result: _WORST_FIRST.index(result.exit_status))
    lines = [f"  - {r.id}: {r.outcome or r.status} ({r.details['verdict'] or 'pending'})" for r in results]
    lines += [f"  - {name}: not begun. Run it with --pair {name}" for name in not_begun]
    return replace(
        worst,
        details=worst.details | {"debates": [r.to_json() for r in results], "not_begun": list(not_begun)},
        conclusion="\n".join(["Each pair that fits the change:", *lines, "", worst.conclusion]),
    )
