"""`rebut fix`: from the findings of a verify to edits that can be undone, and then a recheck.

It is logged as a pair, which has no seats where the verified fixes leave nothing to do.
"""

import posixpath
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from rebut.checks.guards import run_guard
from rebut.checks.runs import HANG_SECONDS, as_bytes
from rebut.commands import pair
from rebut.commands.checkout import Checkout, finish_writing, write_files
from rebut.commands.findings import last_seats, review_for
from rebut.commands.following import verify_named
from rebut.commands.keeping import as_tests, formatter_in, is_test_source
from rebut.commands.launcher import IN_PROCESS, Launcher
from rebut.commands.project import Project
from rebut.commands.requests import FixRequest, RecheckRequest, ResumeRequest, Running, VerifyRequest
from rebut.commands.verify import recheck, verify
from rebut.core.events import Interrupted, Usage
from rebut.core.evidence import HANGS, Finding, Replacement, Run
from rebut.core.steps import Access
from rebut.core.tasks import Files, Guard, RunGuards
from rebut.engine.result import UNFINISHED, Result
from rebut.errors import InputError, RebutError
from rebut.formats.pair.debate import Pair
from rebut.formats.pair.events import Fixing, Recheck, Rechecked, Terms
from rebut.formats.verify.debate import Verify
from rebut.formats.verify.merging import Fault
from rebut.git import disk
from rebut.git.frozen import Base, Trees
from rebut.git.objects import FILE
from rebut.git.writing import Revert
from rebut.sandbox import Completed, Sandbox, find_sandbox
from rebut.sandbox.files import is_protected
from rebut.text.editing import TextFile
from rebut.text.templates import render

MOST_ROUNDS = 3

_MOST_SAMPLES = 200


@dataclass(frozen=True)
class Target:
    """A finding to fix."""

    id: str
    finding: Finding
    reproduction: Run | None
    verified_fix: tuple[Replacement, ...]


def fix(project: Project, request: FixRequest) -> Result:
    """Fix what a verify found: the `findings` named, or else every one that blocks or might.

    Verified fixes are applied with no model call, and a pair takes the other findings. A recheck ends it.
    With `loop`, a review of the fixes ends it, and its result lists each round under `details["loop"]`.
    """
    pair.require_no_other(project)
    finish_writing(project)
    review = review_for(project, request.id, request)
    return _loop(project, request, review) if request.loop else _fix(project, request, review)


def _loop(project: Project, request: FixRequest, review: Verify) -> Result:
    first, rounds = review, list[dict[str, str | None]]()
    while True:
        after = rounds[-1]["fix"] if rounds else None
        result = _fix(project, request, review, after=after, first_review=first.id)
        rounds.append({"fix": result.id, "review": None})
        if result.status != "complete" or not (left := _less(request, result)):
            break
        result = verify(project, _again(project, first, left))
        rounds[-1]["review"], review = result.id, verify_named(project, result.id)
        if result.outcome != "RISKY" or len(rounds) == MOST_ROUNDS or not (left := _less(left, result)):
            break
        request = replace(left, findings=())
    text = render("pair/loop.txt", rounds=rounds, conclusion=result.conclusion)
    # Fixes that nobody has read are no pass of a loop.
    status = result.exit_status or (0 if rounds[-1]["review"] else UNFINISHED)
    return replace(result, details=result.details | {"loop": rounds}, conclusion=text, exit_status=status)


def _less(request: FixRequest, spent: Result) -> FixRequest | None:
    """With what is left of its budget; None if that is nothing."""
    usage = Usage(**spent.usage)
    cost = request.max_cost and request.max_cost - (usage.cost or 0)
    tokens = request.max_tokens and request.max_tokens - usage.tokens
    is_spent = any(left is not None and left <= 0 for left in (cost, tokens))
    return None if is_spent else replace(request, max_cost=cost, max_tokens=tokens)


def _again(project: Project, review: Verify, request: FixRequest) -> VerifyRequest:
    """The same review of the working files. With the same agents, it reads only the fixes."""
    opened, seats = review.opened, last_seats(project, review).values()
    agents = [seat.agent for seat in seats] if all(seat.agent != IN_PROCESS for seat in seats) else []
    is_branch = project.trees.repository and project.trees.repository.branch(opened.base_name)
    base = opened.base_name if is_branch and opened.base_name != "HEAD" else opened.revision.base_commit
    shared = {name: getattr(request, name) for name in Running.__dataclass_fields__}
    shared["agents"] = request.agents or agents
    return VerifyRequest(
        opened.goal,
        [project.root / path for path in opened.paths or (() if opened.base else review.state.files)],
        base=base if opened.base else None,
        exclude=opened.exclude,
        effort=opened.effort,
        debaters=opened.finders if opened.finders > 1 else None,
        fail_on=opened.fail_on,
        guards=request.guards or [command for guard in opened.guards for command in guard.commands],
        **shared,
    )


def _fix(
    project: Project,
    request: FixRequest,
    review: Verify,
    after: str | None = None,
    first_review: str | None = None,
) -> Result:
    checkout = Checkout(project.root)
    if unfinished := _cut_short(project, review):
        again = ResumeRequest(unfinished, no_sandbox=request.no_sandbox, detach=request.detach)
        with pair.resumed(project, again, unfinished) as resumed:
            assert resumed
            return run(project, resumed, unfinished)
    chosen = targets(review, request.findings)
    _require_same_code(review, checkout)
    _require_fixes_apply(review, chosen, checkout)
    with project.launcher(request) as launcher:
        guards = Guard.each_of(request.guards) or tuple(run.guard for run in review.guard_runs)
        terms = pair.guarded(Terms(pair="fix"), guards, launcher)
        terms = terms.model_copy(update={"max_rounds": request.max_rounds or terms.max_rounds})
        plan = project.loop.run(_plan(launcher, checkout, chosen, terms, keep_tests=bool(request.keep_tests)))
        if plan.given:
            # Before any file is written: there may be no agent to be had.
            pair.assign(launcher, terms, None)
            launcher.prepare()
        fixing = Fixing(
            review=review.id,
            after=after,
            first_review=first_review,
            applied={target.id: target.finding for target in plan.applied},
            given={target.id: target.finding for target in plan.given},
            keeps_tests=bool(request.keep_tests),
            kept=plan.kept,
            unkept=plan.unkept,
            edit=plan.draft.save() if plan.draft.files else None,
        )
        edit = Revert.of(checkout, [(fixing.edit[1], fixing.edit[0])] if fixing.edit else [])
        if edit.conflicts:
            raise InputError(f"{', '.join(sorted(edit.conflicts))} changed just now. Run the command again.")
        task = f"Fix {', '.join(fixing.given or fixing.applied)} of the review {review.id}."
        opened = checkout.opening(launcher, task, terms, Base("the files before the fix", "", plan.tree))
        events = opened.model_copy(update={"fixing": fixing}), *launcher.joins()
        with pair.new_pair(project, launcher, terms) as id:
            write_files(project, edit, id, partial(project.mailbox.open, Pair(id), *events))
        return run(project, launcher, id)


def run(project: Project, launcher: Launcher, id: str) -> Result:
    """The pair, if it has seats, and then the recheck."""
    pair.run(project, launcher, id)
    if isinstance(task := launcher.command_task(id), Recheck):
        try:
            project.mailbox.add(id, _rechecked(project, task))
        except RebutError as error:
            project.mailbox.add(id, Interrupted(reason=str(error)))
    return project.result(id)


def targets(review: Verify, named: Sequence[str]) -> list[Target]:
    """The findings named; with none, every one that blocks or might."""
    if not review.closed:
        raise InputError(f"{review.id} has not ended. Wait for it, or run `rebut continue {review.id}`.")
    id, found = review.id, {fault.id: fault for fault in review.review.found}
    names = list(dict.fromkeys(name.strip().upper() for name in named))
    for name in names:
        if name not in found:
            raise InputError(f"{id} has no finding {name[:80]!r}. It has: {', '.join(found) or 'none'}.")
        if found[name].standing == "settled":
            raise InputError(f"{name} of {id} is fixed already. Name another finding.")
    live = [name for name, fault in found.items() if fault.lead.is_live]
    if not (chosen := names or [name for name in live if found[name].counts]):
        minor = f" To fix a note, name it: {', '.join(live)}." if live else ""
        raise InputError(f"{id} has nothing to fix: no finding blocks.{minor}")
    return [_target(found[name]) for name in chosen]


def _target(fault: Fault) -> Target:
    case, run = fault.lead, fault.lead.failing_run
    # The pair reruns it on other code, of which the base's and the fix's results say nothing.
    bare = run and run.model_copy(
        update={"result": "reproduced", "on_base": None, "base_output": "", "with_fix": None}
    )
    facts = {"claim": case.claim, "severity": fault.severity, "evidence": (bare,) if bare else (), "fix": ()}
    return Target(
        fault.id,
        case.finding.model_copy(update=facts),
        bare,
        case.finding.fix if run and run.is_fixed and not case.bad_fix else (),
    )


def _cut_short(project: Project, review: Verify) -> str | None:
    """The last fix of this review, if all that it lacks is its recheck."""
    for summary in project.log.find(format=Pair.format, lineage=review.id, limit=1):
        last = project.mailbox.look(summary.id)
        if isinstance(last, Pair) and not (last.closed or last.has_seats or last.undone):
            return last.id
    return None


def _rechecked(project: Project, task: Recheck) -> Rechecked:
    guards = [command for guard in task.guards for command in guard.commands]
    result = recheck(project, RecheckRequest(task.review, guards=guards, no_sandbox=task.unconfined))
    if not result.outcome:
        raise RebutError(f"The recheck {result.id} did not finish. {result.reason or 'Its runner is gone.'}")
    return Rechecked(
        id=result.id,
        outcome=result.outcome,
        reason=result.reason or "",
        exit_status=result.exit_status,
        since={fault.id: fault.since for fault in verify_named(project, result.id).review.found},
    )


def _require_same_code(review: Verify, checkout: Checkout) -> None:
    id, revision = review.id, review.opened.revision
    head = checkout.repository.commit("HEAD") if checkout.repository else None
    if revision.head_commit and revision.head_commit != head:
        raise InputError(
            f"{id} reviewed the commit {revision.head_commit[:12]}, and HEAD is at {(head or 'none')[:12]}. "
            f"Check that commit out or, if the branch has moved, run `rebut recheck {id}` and fix that."
        )
    if not revision.head_commit and revision.branch and revision.branch != checkout.branch():
        raise InputError(
            f"{id} reviewed the branch {revision.branch}. Run `git switch {revision.branch}` first."
        )


def _require_fixes_apply(review: Verify, chosen: Sequence[Target], checkout: Checkout) -> None:
    for target in chosen:
        try:
            Draft(checkout).replace(target.verified_fix)
        except InputError as error:
            raise InputError(
                f"The fix of {target.id} no longer applies: {error} No file was changed. "
                f"Run `rebut recheck {review.id}` to see what is still open, or name other findings."
            ) from None


async def _plan(
    launcher: Launcher, checkout: Checkout, chosen: Sequence[Target], terms: Terms, *, keep_tests: bool
) -> "Plan":
    found = await find_sandbox(checkout.root, unconfined=launcher.unconfined, settings=launcher.config.run)
    with closing(found) as sandbox:
        if not sandbox.can_run:
            raise RebutError(f"A fix cannot be tested here, so no file was changed. {sandbox.advice}")
        plan = Plan(checkout.freeze(), sandbox, Draft(checkout))
        await plan.take(chosen)
        if keep_tests:
            await plan.keep_tests([guard for guard in terms.guards if guard.blocking])
        return plan


class Draft:
    """Edits gathered in memory, so that all of them reach the user's files or none does."""

    def __init__(self, trees: Trees) -> None:
        self._trees = trees
        self._found: dict[str, disk.File | None] = {}
        self.files: dict[str, TextFile] = {}

    def replace(self, edits: Sequence[Replacement]) -> None:
        """Makes all of one fix's edits, or raises and makes none."""
        files = dict(self.files)
        for edit in edits:
            path = posixpath.normpath(edit.path)
            file = files.get(path) or self._read(path)
            if edit.old in edit.new and edit.new in file.text:
                raise InputError(f"{path} holds it already.")
            if edit.why_unfit(file.text):
                raise InputError(f"the lines that it replaces have changed in {path}.")
            files[path] = file.replace(edit.old, edit.new)
        self.files = files

    def is_vacant(self, path: str) -> bool:
        return path not in self.files and not (self._trees.root / path).exists()

    def save(self) -> tuple[str, str]:
        """Two trees of only the edited files: before, and after."""
        before = {path: file for path in self.files if (file := self._found[path])}
        after = {
            path: (before[path][0] if path in before else FILE, edited.data)
            for path, edited in self.files.items()
        }
        return self._trees.save(before), self._trees.save(after)

    def _read(self, path: str) -> TextFile:
        place = self._trees.root / path
        if not disk.belongs(path) or is_protected(path) or place.resolve() != place or place.is_dir():
            raise InputError(f"{path} is not a plain file of the project.")
        file = self._found.setdefault(path, disk.reader(self._trees.root)(path))
        return TextFile.of(path, file[1] if file else b"")


@dataclass
class Plan:
    """Which findings the verified fixes deal with, which are left to a pair, and which tests to keep."""

    tree: str
    sandbox: Sandbox
    draft: Draft
    applied: list[Target] = field(default_factory=list)
    given: list[Target] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)
    unkept: dict[str, str] = field(default_factory=dict)

    async def take(self, targets: Sequence[Target]) -> None:
        for target in sorted(targets, key=lambda target: not target.verified_fix):
            # Findings may be one fault, and then one fix is enough.
            is_done = await self._is_fixed(target) or self._apply(target)
            (self.applied if is_done else self.given).append(target)

    async def keep_tests(self, guards: Sequence[Guard]) -> None:
        view = self.sandbox.workspace(Access.RUN, self.tree)
        tests = dict(view.read_many([*filter(is_test_source, view.paths())][:_MOST_SAMPLES]))
        seen: dict[str, str] = {}
        for target in (*self.applied, *self.given):
            if not (run := target.reproduction):
                continue
            alike = repr((run.command, run.files))
            if path := seen.get(alike) or await self._keep(target, run, tests):
                seen[alike] = self.kept[target.id] = path
        for command in (command for guard in guards for command in guard.commands):
            if self.kept and (formatter := formatter_in(command)):
                done = await view.run(
                    formatter, files=as_bytes(self.draft.files), collect=[*self.kept.values()]
                )
                for path in done.files.keys() & self.kept.values():
                    self.draft.files[path] = TextFile.of(path, done.files[path].encode())
        for guard in guards:
            await self._drop_tests_that_fail(guard)

    async def _drop_tests_that_fail(self, guard: Guard) -> None:
        """One run for all the tests, and more only if it fails."""
        paths = set(self.kept.values())
        if not paths or not (failures := await self._failures(guard, paths)):
            return
        if failures <= (before := await self._failures(guard, set())):
            return
        at_fault = {path for path in paths if len(paths) == 1 or await self._failures(guard, {path}) - before}
        for path in at_fault or paths:
            del self.draft.files[path]
        for id in [id for id, path in self.kept.items() if path not in self.draft.files]:
            del self.kept[id]
            self.unkept[id] = f"the guard {guard.name} fails with it"

    async def _failures(self, guard: Guard, tests: set[str]) -> set[str]:
        """With the fixes and these of the kept tests. The guard's name stands for a failure of no test."""
        files = {p: file for p, file in self.draft.files.items() if p in tests or p not in self.kept.values()}
        ran = await run_guard(
            guard, RunGuards((guard,), self.tree, None, files=as_bytes(files)), self.sandbox
        )
        # These fail until the pair has fixed their findings.
        due = [Path(self.kept[target.id]).stem for target in self.given if target.id in self.kept]
        names = () if ran.allows_pass else ran.failures or (guard.name,)
        return {name for name in names if not any(stem in name for stem in due)}

    def _apply(self, target: Target) -> bool:
        try:
            self.draft.replace(target.verified_fix)
        except InputError:  # An earlier fix has taken its lines.
            return False
        return bool(target.verified_fix)

    async def _is_fixed(self, target: Target) -> bool:
        if not target.reproduction or not self.draft.files:
            return False
        return (await self._try(target.reproduction, as_bytes(self.draft.files))).status == 0

    async def _keep(self, target: Target, run: Run, tests: dict[str, str]) -> str | None:
        for guess in as_tests(target.finding, run, tests):
            [(wanted, text)] = guess.files.items()
            path = self._vacant(wanted)
            test = Run(command=guess.command.replace(wanted, path), files={path: text}, shows=run.shows)
            with suppress(InputError):
                if await self._shows_the_fault(test, is_fixed=target in self.applied):
                    self.draft.replace([Replacement(path=path, old="", new=text)])
                    return path
        return None

    def _vacant(self, path: str) -> str:
        folder, name = posixpath.split(path)
        stem = name.partition(".")[0].removesuffix("_test")
        others = (posixpath.join(folder, f"{stem}{n}{name.removeprefix(stem)}") for n in range(2, 100))
        return next(filter(self.draft.is_vacant, (path, *others)), path)

    async def _shows_the_fault(self, test: Run, *, is_fixed: bool) -> bool:
        """It fails as the reproduction does, and passes with the fix where there is one."""
        # A test that never ends would hold up every guard until the pair has fixed it.
        if test.shows == HANGS and not is_fixed:
            return False
        if (before := await self._try(test, {})).status == 0:
            return False
        return (
            (await self._try(test, as_bytes(self.draft.files))).status == 0
            if is_fixed
            else test.shows in before.output
        )

    async def _try(self, run: Run, files: Files) -> Completed:
        return await self.sandbox.workspace(Access.RUN, self.tree).run(
            run.command, files={**files, **run.files}, timeout=HANG_SECONDS if run.shows == HANGS else None
        )
