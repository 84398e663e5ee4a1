"""Running the project's own checks. A failure belongs to the change until the base fails in the same way."""

import asyncio
import re
import shlex
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import MappingProxyType

from rebut.checks import obstacles
from rebut.checks.breaking import broken
from rebut.checks.output import kept_output
from rebut.checks.reports import (
    GUARD_ENV,
    JUNIT_GLOBS,
    Invocation,
    TestReport,
    read_report,
    with_plain_output,
)
from rebut.core.steps import Access
from rebut.core.tasks import Guard, GuardRun, LostTest, RunGuards
from rebut.errors import RebutError, some_of
from rebut.sandbox import Completed, Sandbox, Workspace
from rebut.text.kinds import kind_of

_NOTHING: Mapping[str, str] = MappingProxyType({})
_STOPS_EARLY = re.compile(r"\s--?(?:failfast|bail)\b")
_STOPPED_EARLY = re.compile(r"^!+ .* !+$", re.MULTILINE)
_VARIABLE_READ = re.compile(r"""(?:["']|\benv\.|\$\{?)([A-Z][A-Z\d_]+)\b""")
_CREDENTIAL = re.compile("KEY|TOKEN|SECRET")
_PROSE = (".md", ".rst", ".txt", ".lock")


async def run_guard(guard: Guard, task: RunGuards, sandbox: Sandbox) -> GuardRun:
    if not sandbox.can_run:
        return GuardRun(guard=guard, result="not_run", why=sandbox.advice)
    trials = [_Trial(guard, command, task, sandbox) for command in guard.commands]
    try:
        run = _joined([await trial.judge() for trial in trials])
        return await _with_dependencies(run, trials) if run.result == "passed" else run
    except RebutError as error:
        return GuardRun(guard=guard, result="not_run", why=str(error))


def breaking_seconds(one_run: float) -> float:
    """How long to spend on learning which files a guard depends on."""
    return max(30, 3 * one_run)


def _joined(runs: Sequence[GuardRun]) -> GuardRun:
    """One run for all of a guard's commands."""
    if stopped := next((run for run in runs if run.result == "not_run"), None):
        return stopped
    telling = [run for run in runs if run.result == "failed"] or runs
    named = telling if all(run.failures for run in telling) else []
    failures = tuple(dict.fromkeys(name for run in named for name in run.failures))
    new = {name for run in named for name in run.failures if name not in run.preexisting}
    return GuardRun(
        guard=runs[0].guard,
        result=telling[0].result,
        output=kept_output("\n".join(run.output for run in telling)),
        why=" ".join(dict.fromkeys(run.why for run in telling if run.why)),
        failures=failures,
        preexisting=tuple(name for name in failures if name not in new),
        is_old=all(run.is_old for run in telling),
        skipped=sum(run.skipped for run in runs),
        lost=tuple(dict.fromkeys(test for run in runs for test in run.lost)),
    )


async def _with_dependencies(run: GuardRun, trials: Sequence["_Trial"]) -> GuardRun:
    seconds = sum(trial.seconds for trial in trials)
    scope, end = trials[0].task.scope, time.monotonic() + breaking_seconds(seconds)
    needed: dict[str, bool] = {}
    for path in scope:
        if (left := end - time.monotonic()) <= 0:
            break
        for trial in trials:
            if (is_needed := await trial.needs(path, left)) is not None:
                needed[path] = is_needed
            if is_needed is not False:
                break
    depends_on = tuple(path for path in scope if needed.get(path))
    untried = tuple(path for path in scope if path not in needed)
    return run.model_copy(
        update={"depends_on": depends_on, "untried": untried, "exercises": bool(depends_on)}
    )


@dataclass(frozen=True)
class _Outcome:
    done: Completed
    report: TestReport
    tree: str | None
    """None for the judged code."""

    is_one_step: bool
    runner: str | None

    @property
    def messages(self) -> str:
        return "\n".join(self.report.failures.values()) or self.done.output

    @property
    def has_passed(self) -> bool:
        # A pipe or a `|| true` hides the status, and the runner's own word still tells.
        is_hidden = self.report.failed and not (self.is_one_step and self.report.cases)
        return self.done.status == 0 and not self.report.failures and not is_hidden


@dataclass
class _Trial:
    """One command of a guard, and the further runs that tell what its result means."""

    guard: Guard
    command: str
    task: RunGuards
    sandbox: Sandbox
    seconds: float = 0
    """What the first run took."""
    _base: _Outcome | None = field(default=None, init=False)

    async def judge(self) -> GuardRun:
        task, run = self.task, GuardRun(guard=self.guard, result="passed")
        if lack := await self.sandbox.lacks(task.tree, task.base, self.command):
            return _not_run(run, lack)
        began = time.monotonic()
        here = await self._try()
        self.seconds = time.monotonic() - began
        run = run.model_copy(update={"output": here.done.output, "skipped": here.report.skipped})
        if here.done.timed_out:
            return _failed(run, f"It did not end within {self.sandbox.guard_seconds:g} s.")
        run = await (self._passing(run, here) if here.has_passed else self._failing(run, here))
        if not (run.result == "passed" or run.excused) or (task.files and not run.skipped):
            return run
        if not (base := await self._on_base(here)) or base is here:
            return run
        lost = _no_longer_run(base.report, here.report)
        if not task.files:
            return run.model_copy(update={"lost": (*lost, *await self._old_tests_that_fail(base))})
        # No seat is asked about the tests that a fix silences.
        if silenced := [test.name for test in lost if test.how == "skipped"]:
            why = f"These tests run on the base, and are now skipped: {some_of(silenced)}."
            return _failed(run.model_copy(update={"preexisting": ()}), why)
        return run

    async def needs(self, path: str, seconds: float) -> bool | None:
        """Whether it fails once the changed code of a file is broken. None if time ran out."""
        task, view = self.task, self._view(self.task.tree)

        async def run(content: bytes) -> Completed:
            files = {**task.files, path: content}
            # That the build needs a file does not show that the command does.
            return await view.run(
                self.command, files=files, timeout=seconds, env={"CI": "true"}, despite_setup=True
            )

        breaks = partial(broken, self.sandbox.trees, task.tree, task.base, path)
        done = await run(content := await asyncio.to_thread(breaks))
        # A formatter or a linter objects to the edit itself, without running it.
        if done.status and not read_report(done).failed and (idle := breaks(armed=False)) != content:
            again = await run(idle)
            return None if again.timed_out else again.status == 0
        return None if done.timed_out else done.status != 0

    async def _passing(self, run: GuardRun, here: _Outcome) -> GuardRun:
        report = here.report
        if self.guard.expect == "empty" and run.output.strip():
            return _failed(run, "It must print nothing.")
        if report.passed == 0 and report.skipped:
            return await self._failing(run, here)
        # Of several steps, one may have no test while another has some, and gives no total.
        if report.passed == 0 and (
            here.is_one_step or ((base := await self._on_base(here)) and base.report.passed)
        ):
            return _failed(run, "It ran no test.")
        if report.skipped and (lacking := await self._variables_behind(here)):
            return _not_run(run, f"Tests were skipped. {obstacles.lacks_variables(lacking)}")
        return run

    async def _failing(self, run: GuardRun, here: _Outcome) -> GuardRun:
        done, failures = here.done, here.report.failures
        if obstacle := obstacles.not_fetched(done, here.report):
            return _not_run(run, obstacle)
        base = await self._on_base(here)
        if not (base and base.has_passed) and (
            lack := await self.sandbox.lacks(self.task.tree, self.task.base, self.command, is_needed=True)
        ):
            return _not_run(run, lack)
        # What runs on the base and not here was broken by the change.
        if obstacle := obstacles.cannot_start(done, here.report):
            is_old = base is None or obstacles.cannot_start(base.done, base.report)
            return _not_run(run, obstacle) if is_old else _failed(run, f"It runs on the base. {obstacle}")
        run = run.model_copy(update={"failures": tuple(failures)})
        count = len(failures) or here.report.failed
        why = f"{count} of its tests failed." if count else f"It exited with status {done.status}."
        if base and base.has_passed:
            hint = obstacles.refused(here.messages, done.output, done.limits)
            return _failed(run, f"{why} It passes on the base. {hint}")
        before = base.report.failures if base else failures
        old = {name: how for name, how in failures.items() if name in before}
        said = "\n".join(old.values()) if failures else done.output
        if obstacle := obstacles.refused(said, done.output, done.limits):
            return _not_run(run, obstacle)
        # On the base, where the change cannot fail the same test for a cause of its own.
        if old and (lacking := await self._variables_behind(base or here, old)):
            return _not_run(run, obstacles.lacks_variables(lacking))
        if not base:
            return _failed(run, why)
        alike = tuple(name for name, how in old.items() if before[name] == how)
        run = run.model_copy(update={"is_old": len(alike) == len(failures)})
        if run.is_old and (doubt := await self._why_not_excused(base, here)):
            return _failed(run, f"{why} It fails on the base too, but {doubt}, so nothing is excused.")
        if not alike:
            why = f"{why} It fails in another way on the base."
        return _failed(run.model_copy(update={"preexisting": alike if here.report.passed else ()}), why)

    async def _why_not_excused(self, base: _Outcome, here: _Outcome) -> str:
        if here.report.failures and not here.report.passed:
            return "no test passed"
        # The new packages may be what fails it there.
        if base.tree and (
            lack := await self.sandbox.lacks(base.tree, self.task.tree, self.command, is_needed=True)
        ):
            return f"the base did not run on its own files and packages ({lack.removesuffix('.')})"
        if not here.report.failures or not await self._is_all_that_fails(base, here):
            return "no list of tests accounts for the whole failure"
        return obstacles.may_be_the_sandbox(here.messages)

    async def _is_all_that_fails(self, base: _Outcome, here: _Outcome) -> bool:
        """In `pytest && mypy`, an old failing test would hide whatever mypy has to say."""
        report = here.report
        if report.is_partial or _STOPS_EARLY.search(self.command) or _STOPPED_EARLY.search(here.done.output):
            return False
        # Where the runner can be told to overlook the failures, the exit status answers.
        if report.is_pytest or here.runner in ("jest", "vitest"):
            return (await self._try(without=report)).has_passed
        if _absent(base.report, report, base.report.cases):
            return False
        if here.runner:
            return True
        again = await self._try(env={"MAVEN_OPTS": "$MAVEN_OPTS -Dmaven.test.failure.ignore=true"})
        is_same = again.report.failures.keys() == report.failures.keys()
        return here.done.status != 0 and again.done.status == 0 and is_same

    async def _old_tests_that_fail(self, base: _Outcome) -> list[LostTest]:
        trees = self.sandbox.trees
        assert base.tree
        changes = await asyncio.to_thread(trees.changes, base.tree, self.task.tree)
        tests = {change.path: change.status for change in changes if kind_of(change.path) == "test"}
        if not (edited := [path for path, status in tests.items() if status != "added"]):
            return []
        # New test files are left out: a test that moved into one would be declared twice.
        nodes = {path: node for path, node in trees.nodes(self.task.tree).items() if path not in tests}
        nodes |= {path: trees.nodes(base.tree)[path] for path in edited}
        if nodes == trees.nodes(base.tree):
            return []
        old = await self._try(tree=await asyncio.to_thread(trees.save_nodes, nodes))
        names = sorted(old.report.failures.keys() - (base.report.cases.keys() - base.report.having("passed")))
        stopped = _no_longer_run(base.report, old.report)
        if not names and not old.has_passed and (base.has_passed or stopped):
            names = [", ".join(edited)]
        return [LostTest(name=name, how="fails") for name in names]

    async def _variables_behind(self, seen: _Outcome, old: Collection[str] = ()) -> list[str]:
        """The withheld variables that the project reads, if a value changes `old` failures or ends a skip."""
        # A test that is skipped for want of a key would need the network too.
        dropped = {name for name in seen.done.limits.dropped_variables if old or not _CREDENTIAL.search(name)}
        if not dropped or not (read := sorted(dropped & await asyncio.to_thread(self._variables_read))):
            return []
        given, report = (await self._try(tree=seen.tree, env=dict.fromkeys(read, "1"))).report, seen.report
        skips_fewer = bool(given.passed or given.failures) and given.skipped < report.skipped
        return read if skips_fewer or any(given.failures.get(n) != report.failures[n] for n in old) else []

    def _variables_read(self) -> set[str]:
        view = self._view(self.task.tree)
        # Workflows and docs name many that no test reads.
        paths = [path for path in view.paths() if not path.startswith(".") and not path.endswith(_PROSE)]
        return {name for _, text in view.read_many(paths) for name in _VARIABLE_READ.findall(text)}

    async def _on_base(self, here: _Outcome) -> _Outcome | None:
        if self.task.base == self.task.tree and not self.task.files:
            return here
        if self.task.base and not self._base:
            self._base = await self._try(tree=self.task.base)
        return self._base

    async def _try(
        self, *, tree: str | None = None, env: Mapping[str, str] = _NOTHING, without: TestReport | None = None
    ) -> _Outcome:
        """On the judged code, unless `tree` is another. It leaves out the failures of `without`."""
        where, files = tree or self.task.tree, _NOTHING if tree else self.task.files
        call = Invocation.of(self.command, lambda path: self.sandbox.trees.read(where, path))
        left_out = {name: without.cases[name] for name in without.failures} if without else {}
        deselect = shlex.join(f"--deselect={name}" for name in left_out).replace("$", "$$")

        async def run(line: str, env: Mapping[str, str]) -> Completed:
            seconds = self.sandbox.guard_seconds
            return await self._view(where).run(
                line, files=files, timeout=seconds, env=env, collect=JUNIT_GLOBS
            )

        options = {"PYTEST_ADDOPTS": f"{GUARD_ENV['PYTEST_ADDOPTS']} {deselect}"}
        done = await run(call.line(left_out.values()), {**env, **GUARD_ENV, **options})
        # A project may have turned off the plugin that writes the report, or have too old a runner.
        if "unrecognized arguments: --junitxml" in done.output or (
            call.runner and done.status and not done.files
        ):
            done = await run(self.command, {**env, "CI": "true"})
        done = with_plain_output(done)
        return _Outcome(done, read_report(done), tree, call.is_one_step, call.runner)

    def _view(self, tree: str) -> Workspace:
        return self.sandbox.workspace(Access.RUN, tree)


def _absent(before: TestReport, now: TestReport, names: Collection[str]) -> list[str]:
    """Those of `names` that are neither in the later report, nor run in another file of it."""
    arrived = Counter(
        case.title
        for name, case in now.cases.items()
        if name not in before.cases and case.outcome == "passed"
    )
    absent = []
    for name in (name for name in names if name not in now.cases):
        arrived[title := before.cases[name].title] -= 1
        absent += [name] if arrived[title] < 0 else []
    return absent


def _no_longer_run(before: TestReport, now: TestReport) -> list[LostTest]:
    passed, skips = before.having("passed"), {*now.having("skipped"), *now.having("xfailed")}
    names = [*_absent(before, now, passed), *(name for name in passed if name in skips)]
    return [
        LostTest(name=name, how="skipped" if {name, before.cases[name].file} & skips else "gone")
        for name in names
    ]


def _failed(run: GuardRun, why: str) -> GuardRun:
    return run.model_copy(update={"result": "failed", "why": why})


def _not_run(run: GuardRun, why: str) -> GuardRun:
    return run.model_copy(update={"result": "not_run", "why": why})
