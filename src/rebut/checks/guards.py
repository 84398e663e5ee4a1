"""Running the project's own checks. A failure belongs to the change until the base fails in the same way."""

import asyncio
import re
import shlex
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType

from rebut.checks import obstacles
from rebut.checks.output import kept_output, without_escape_codes
from rebut.checks.reports import JUNIT_GLOBS, PYTEST_REPORT, TestReport, read_report
from rebut.core.steps import Access
from rebut.core.tasks import Guard, GuardRun, RunGuards
from rebut.errors import RebutError
from rebut.sandbox import Completed, Sandbox, Workspace
from rebut.text.decoding import decode

_NOTHING: Mapping[str, str] = MappingProxyType({})
_OWN_LINE = re.compile(r"^-* ?generated xml file: .*/pytest\.xml.*\n", re.MULTILINE)
_STOPS_EARLY = re.compile(r"\s--?(?:failfast|bail)\b|unittest\b.*\s-[a-z]*f\b")
_STOPPED_EARLY = re.compile(r"^!+ .* !+$", re.MULTILINE)
_LAST_STEP = re.compile(r"(.*\S)\s*(?:&&|;|\n)\s*[^\s;]", re.DOTALL)
_SCRIPT_WITH_STEPS = re.compile(r"^[>$] .*&&", re.MULTILINE)
_MAKE_ERROR = re.compile(r"^g?make(?:\[\d+\])?: .*Error \d+", re.MULTILINE)
_VARIABLE_READ = re.compile(r"""(?:["']|\benv\.|\$\{?)([A-Z][A-Z\d_]+)\b""")
_CREDENTIAL = re.compile("KEY|TOKEN|SECRET")
_PROSE = (".md", ".rst", ".txt", ".lock")


async def run_guard(guard: Guard, task: RunGuards, sandbox: Sandbox) -> GuardRun:
    if not sandbox.can_run:
        return GuardRun(guard=guard, result="not_run", why=sandbox.advice)
    trials = [_Trial(guard, command, task, sandbox) for command in guard.commands]
    try:
        began = time.monotonic()
        run = _joined([await trial.judge() for trial in trials])
        return (
            await _with_dependencies(run, trials, time.monotonic() - began) if run.result == "passed" else run
        )
    except RebutError as error:
        return GuardRun(guard=guard, result="not_run", why=str(error))


def blanking_seconds(one_run: float) -> float:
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
        skipped=sum(run.skipped for run in runs),
    )


async def _with_dependencies(run: GuardRun, trials: Sequence["_Trial"], seconds: float) -> GuardRun:
    scope, end = trials[0].task.scope, time.monotonic() + blanking_seconds(seconds)
    needed: dict[str, bool] = {}
    for path in scope:
        if (left := end - time.monotonic()) <= 0:
            break
        for trial in trials:
            done = await trial.with_blanked(path, left)
            if not done.timed_out:
                needed[path] = done.status != 0
            if done.status != 0:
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

    @property
    def messages(self) -> str:
        return "\n".join(self.report.failures.values()) or self.done.output


@dataclass(frozen=True)
class _Trial:
    """One command of a guard, and the further runs that tell what its result means."""

    guard: Guard
    command: str
    task: RunGuards
    sandbox: Sandbox

    async def judge(self) -> GuardRun:
        here = await self._try()
        run = GuardRun(
            guard=self.guard, result="passed", output=here.done.output, skipped=here.report.skipped
        )
        if here.done.timed_out:
            return _failed(run, f"It did not end within {self.sandbox.guard_seconds:g} s.")
        # A pipe or a `|| true` hides the status, and the runner's own report still tells.
        has_passed = here.done.status == 0 and not here.report.failures
        judged = await (self._passing(run, here) if has_passed else self._failing(run, here))
        why = f"{judged.why} {here.done.limits.stale_advice}".strip()
        return judged.model_copy(update={"why": why})

    async def with_blanked(self, path: str, seconds: float) -> Completed:
        # That the build needs a file does not show that the command does.
        return await self._view(self.task.tree).run(
            self.command, files={**self.task.files, path: ""}, timeout=seconds, despite_setup=True
        )

    async def _passing(self, run: GuardRun, here: _Outcome) -> GuardRun:
        report = here.report
        if self.guard.expect == "empty" and run.output.strip():
            return _failed(run, "It must print nothing.")
        if report.passed == 0:
            return await self._failing(run, here) if report.skipped else _failed(run, "It ran no test.")
        if not report.skipped:
            return run
        if lacking := await self._variables_behind(here):
            return _not_run(run, f"Tests were skipped. {obstacles.lacks_variables(lacking)}")
        if silenced := await self._newly_skipped(report):
            return _failed(run, f"These tests run on the base, and are now skipped: {', '.join(silenced)}.")
        return run

    async def _failing(self, run: GuardRun, here: _Outcome) -> GuardRun:
        done, failures = here.done, here.report.failures
        base = await self._on_base(here)
        # What runs on the base and not here was broken by the change.
        if obstacle := obstacles.cannot_start(done, here.report):
            is_old = base is None or obstacles.cannot_start(base.done, base.report)
            return _not_run(run, obstacle) if is_old else _failed(run, f"It runs on the base. {obstacle}")
        run = run.model_copy(update={"failures": tuple(failures)})
        why = f"{len(failures)} of its tests failed." if failures else f"It exited with status {done.status}."
        if base and base.done.status == 0 and not base.report.failures:
            hint = obstacles.refused(here.messages, done.output, done.limits)
            return _failed(run, f"{why} It passes on the base. {hint}")
        old = {name: how for name, how in failures.items() if not base or name in base.report.failures}
        said = "\n".join(old.values()) if failures else done.output
        if obstacle := obstacles.refused(said, done.output, done.limits):
            return _not_run(run, obstacle)
        # On the base, where the change cannot fail the same test for a cause of its own.
        if old and (lacking := await self._variables_behind(base or here, old)):
            return _not_run(run, obstacles.lacks_variables(lacking))
        if not base:
            return _failed(run, why)
        alike = tuple(name for name, how in old.items() if base.report.failures[name] == how)
        if len(alike) == len(failures) and (doubt := await self._why_not_excused(here)):
            return _failed(run, f"{why} {doubt}")
        if not alike:
            why = f"{why} It fails in another way on the base."
        return _failed(run.model_copy(update={"preexisting": alike if here.report.passed else ()}), why)

    async def _why_not_excused(self, here: _Outcome) -> str:
        if here.report.failures and not here.report.passed:
            return "It fails on the base too, but no test passed, so nothing is excused."
        if not here.report.failures or not await self._is_all_that_fails(here):
            return "It fails on the base too, but no list of tests accounts for the whole failure."
        if silenced := await self._newly_skipped(here.report):
            return f"These tests run on the base, and are now skipped: {', '.join(silenced)}."
        return obstacles.may_be_the_sandbox(here.messages)

    async def _is_all_that_fails(self, here: _Outcome) -> bool:
        """In `pytest && mypy`, an old failing test would hide whatever mypy has to say."""
        output, report = here.done.output, here.report
        if _STOPS_EARLY.search(self.command) or _STOPPED_EARLY.search(output):
            return False
        # Where the runner can be told to overlook the failures, the exit status answers.
        if report.source == "pytest":
            without = shlex.join(f"--deselect={name}" for name in report.failures)
            again = await self._try(pytest_options=without)
            return again.done.status == 0 and not again.report.failures
        if report.source == "junit":
            again = await self._try(env={"MAVEN_OPTS": "$MAVEN_OPTS -Dmaven.test.failure.ignore=true"})
            return again.done.status == 0 and again.report.failures.keys() == report.failures.keys()
        if _MAKE_ERROR.search(output):
            again = await self._try(env={"MAKEFLAGS": "i"})
            if len(_MAKE_ERROR.findall(again.done.output)) != 1:
                return False
        if _SCRIPT_WITH_STEPS.search(output):
            return False
        earlier = _LAST_STEP.match(self.command.replace("\\\n", " "))
        return not earlier or (await self._try(earlier[1].removesuffix("&&"))).done.status == 0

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

    async def _newly_skipped(self, report: TestReport) -> list[str]:
        """Tests that were not edited, and ran on the base: `importorskip` hides a module that broke."""
        if report.source != "pytest" or not report.skips or self.task.base is None or self._is_on_base:
            return []
        before = (await self._try(tree=self.task.base)).report
        files = {name: name.partition("::")[0] for name in report.skips if name not in before.skips}
        if not before.passed or not files:
            return []
        now, then = (
            dict(self._view(t).read_many([*files.values()])) for t in (self.task.tree, self.task.base)
        )
        now |= {
            path: text if isinstance(text, str) else decode(text) or ""
            for path, text in self.task.files.items()
        }
        return [name for name, file in files.items() if file in then and then[file] == now.get(file)][:10]

    @property
    def _is_on_base(self) -> bool:
        return self.task.base == self.task.tree and not self.task.files

    async def _on_base(self, here: _Outcome) -> _Outcome | None:
        if self.task.base is None:
            return None
        return here if self._is_on_base else await self._try(tree=self.task.base)

    async def _try(
        self,
        command: str | None = None,
        *,
        tree: str | None = None,
        env: Mapping[str, str] = _NOTHING,
        pytest_options: str = "",
    ) -> _Outcome:
        """On the judged code, unless `tree` is another."""
        for report_option in (f"--junitxml={PYTEST_REPORT}", ""):
            done = await self._view(tree or self.task.tree).run(
                command or self.command,
                files=_NOTHING if tree else self.task.files,
                timeout=self.sandbox.guard_seconds,
                env={**env, "PYTEST_ADDOPTS": f"$PYTEST_ADDOPTS {report_option} {pytest_options}"},
                collect=JUNIT_GLOBS,
            )
            # A project may have turned off the plugin that writes the report.
            if "unrecognized arguments: --junitxml" not in done.output:
                break
        done = replace(done, stdout=_OWN_LINE.sub("", without_escape_codes(done.output)), stderr="")
        return _Outcome(done, read_report(done), tree)

    def _view(self, tree: str) -> Workspace:
        return self.sandbox.workspace(Access.RUN, tree)


def _failed(run: GuardRun, why: str) -> GuardRun:
    return run.model_copy(update={"result": "failed", "why": why})


def _not_run(run: GuardRun, why: str) -> GuardRun:
    return run.model_copy(update={"result": "not_run", "why": why})
