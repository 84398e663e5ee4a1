"""Running a guard outside the sandbox and inside it, and finding out why the results differ.

A cause is found by trial where it can be: the guard runs again with one limit lifted. That gives it nothing
that it did not just have outside.
"""

import glob
import re
import time
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from rebut.checks import obstacles
from rebut.checks.reports import JUNIT_GLOBS, PYTEST_REPORT, read_report
from rebut.core.steps import Access
from rebut.errors import some_of
from rebut.files import STATE_FOLDER
from rebut.git.frozen import MAX_FILES, Trees
from rebut.git.logins import user_file
from rebut.sandbox import Completed, RunSettings, Sandbox, find_sandbox
from rebut.sandbox.outside import run_outside
from rebut.sandbox.scan import scan

NARROWING_SECONDS = 120

_ASK_FOR_REPORT = {"PYTEST_ADDOPTS": f"$PYTEST_ADDOPTS --junitxml={PYTEST_REPORT}"}
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_COUNT = re.compile(r"\b\d+ (?:passed|passing|failed|failing|skipped)\b")
_SHOWN_LINES = 20


@dataclass(frozen=True)
class Outcome:
    ok: bool
    failed_step: str | None
    passed: int | None
    """None where no test runner's report was found."""
    skipped: int
    failures: tuple[str, ...]
    counts: tuple[str, ...]
    """Where no report was found, each mention such as `2 failed`: two failures need not be the same one."""
    output: str
    """Its last lines."""

    @classmethod
    def of(cls, done: Completed) -> "Outcome":
        output = _COLOUR.sub("", done.output)
        report, tail = read_report(done), "\n".join(output.strip().splitlines()[-_SHOWN_LINES:])
        counts = tuple(sorted(_COUNT.findall(output))) if report.passed is None else ()
        failures = tuple(sorted(report.failures))
        return cls(
            done.status == 0, done.failed_step, report.passed, report.skipped, failures, counts, tail[-4_000:]
        )

    def matches(self, other: "Outcome") -> bool:
        return replace(self, output="") == replace(other, output="")


@dataclass(frozen=True)
class Comparison:
    guard: str
    outside: Outcome
    inside: Outcome
    same: bool
    why: str
    """The cause of a difference, and the fix."""


@dataclass(frozen=True)
class Trial:
    root: Path
    tree: str
    settings: RunSettings
    sandbox: Sandbox
    guard: str

    async def compare(self) -> Comparison:
        # Outside first: it fetches what a first run needs, which the sandbox can only read.
        there = await run_outside(
            self.root, self.settings, self.guard, env=_ASK_FOR_REPORT, collect=JUNIT_GLOBS
        )
        here = await self._run(self.sandbox)
        outside, inside = Outcome.of(there), Outcome.of(here)
        same = inside.matches(outside)
        return Comparison(
            self.guard, outside, inside, same, "" if same else await self._explain(outside, here)
        )

    async def _explain(self, outside: Outcome, here: Completed) -> str:
        limits = here.limits
        if here.failed_step == "install":
            return "Fix `install`, or remove it so that runs use the packages that you have installed."
        if here.status == 0 and not outside.ok:
            return "It fails only outside, where your variables, services and ignored files reach it."
        if obstacle := obstacles.cannot_start(here, read_report(here)):
            return obstacle
        if not limits.network and await self._matches(outside, allowed=self.settings.allowed | {"network"}):
            return limits.loopback_advice or (
                "It needs the network, or a service on this machine. Have `start` in [run] bring the service "
                "up on the run's own loopback, or pass `--allow network`."
            )
        if names := await self._needed_variables(outside, sorted(limits.dropped_variables)):
            return (
                f"It needs {some_of(names)} from your environment. Set a value that is not secret in `env` "
                f"of [run], or list the name in `pass_env` of [run] in {user_file()}."
            )
        return f"{self._absent_files(here.output)} {limits.stale_advice}".strip()

    async def _needed_variables(self, outside: Outcome, names: list[str]) -> list[str]:
        async def suffice(some: list[str]) -> bool:
            return await self._matches(outside, pass_env=(*self.settings.pass_env, *map(glob.escape, some)))

        if not await suffice(names):
            return []
        # Leave out ever smaller groups for as long as the guard does without them.
        size, end = len(names), time.monotonic() + NARROWING_SECONDS
        while size > 1:
            size = (size + 1) // 2
            for group in [names[at : at + size] for at in range(0, len(names), size)]:
                rest = [name for name in names if name not in group]
                if rest and time.monotonic() < end and await suffice(rest):
                    names = rest
        return names

    def _absent_files(self, output: str) -> str:
        found, nodes = scan(self.root, MAX_FILES), Trees(self.root).nodes(self.tree)
        secrets = [path for path in found.hidden if path != STATE_FOLDER]
        if named := [path for path in secrets if Path(path).name in output]:
            return f"Secret files are hidden from runs: {some_of(named)}. Have `build` make one for tests."
        folders = {str(folder) for path in nodes for folder in Path(path).parents}
        ignored = {
            next((f"{up}/" for up in reversed(Path(path).parents) if str(up) not in folders), path)
            for path in found.files
            if path not in nodes
        }
        if named := sorted(path for path in ignored if Path(path).stem in output):
            return f"Ignored files are absent from runs: {some_of(named)}. Have `build` in [run] make them."
        absent = [*secrets, *sorted(ignored)]
        return (
            "Neither the network nor your variables alone explain it. It may be flaky, or write outside the "
            "project and $TMPDIR."
        ) + (f" Runs also lack these secret or ignored files: {some_of(absent)}." if absent else "")

    async def _matches(self, outside: Outcome, **lifted: object) -> bool:
        settings = replace(self.settings, **lifted)  # type: ignore[arg-type]
        with closing(await find_sandbox(self.root, settings=settings)) as sandbox:
            return Outcome.of(await self._run(sandbox)).matches(outside)

    async def _run(self, sandbox: Sandbox) -> Completed:
        view = sandbox.workspace(Access.RUN, self.tree)
        return await view.run(
            self.guard, timeout=sandbox.guard_seconds, env=_ASK_FOR_REPORT, collect=JUNIT_GLOBS
        )
