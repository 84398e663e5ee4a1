"""Running what a seat offers as proof.

A failure counts only if it shows what the seat said it would, does so beyond chance, and depends on the
accused code. A control, a tree on which the run passes, shows that it fails because of that code. All this
stops accidents and lazy fakes, not a determined liar.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from math import comb
from typing import Any

from rebut.checks.breaking import broken
from rebut.checks.change import Change, disabled
from rebut.checks.guards import run_guard
from rebut.checks.output import failure, kept_output, why_broken, without_local_paths
from rebut.core.evidence import HANGS, SURVIVES, Finding, FixTrial, Replacement, Run, RunResult
from rebut.core.ledger import renamed
from rebut.core.steps import Access
from rebut.core.tasks import NO_FILES, Files, GuardRun, RunGuards
from rebut.errors import InputError, RebutError
from rebut.sandbox import Completed, Sandbox
from rebut.text.editing import TextFile
from rebut.text.kinds import is_program

Fix = tuple[Replacement, ...]

HANG_SECONDS = 15

# Twice at least; a quick run is repeated further, since a coin comes up the same way twice quite often.
_MOST_REPEATS = 12
_REPEAT_SECONDS = 1.5
# For a run that fails only sometimes.
_MOST_SAMPLES, _SAMPLE_SECONDS, _ENOUGH_FAILURES, _CHANCE = 200, 30, 8, 0.001
# For learning, file by file, what one passing run depends on.
_DEPENDENCE_SECONDS = 30


@dataclass
class RunChecker:
    sandbox: Sandbox
    change: Change
    guards: Sequence[GuardRun] = ()
    """As they came out on the tree. A fix must not make one worse."""

    async def check(self, offered: Run, finding: Finding | None, scope: Sequence[str] = ()) -> Run:
        """A run about a finding or, with none, a check in favour of the files in `scope`."""
        run = offered.offered
        if not self.sandbox.can_run:
            return self.judged(run, "not_run", self.sandbox.advice)
        try:
            first = await self.attempt(run)
            if first.status == 0 and finding and run.shows:
                first = (await self.repeated(run, lambda done: done.status != 0, patience=3))[-1]
            if first.status == 0:
                return await self.passed(run, first, [finding.accused.path] if finding else scope)
            if not finding:
                return self.judged(run, "broken", "A check must pass, and this one failed.", first)
            return await self.failed(run, first, finding)
        except RebutError as error:
            return self.judged(run, "broken", str(error))

    async def passed(self, run: Run, done: Completed, paths: Sequence[str]) -> Run:
        texts = {path: self.change.text(self.change.tree, path) or "" for path in paths}
        if not texts or await self._passes(run, self.change.tree, disabled(texts)):
            return self.judged(run, "passed", "It passes with the code in question disabled, too.", done)
        end = time.monotonic() + _DEPENDENCE_SECONDS
        called = [path for path in texts if time.monotonic() < end and await self._calls(run, path)]
        return self.judged(run, "passed", "", done, exercises=True, depends_on=tuple(called))

    async def failed(self, run: Run, first: Completed, finding: Finding) -> Run:
        if why := why_broken(run, first, self.sandbox.run_seconds):
            return self.judged(run, "broken", why, first)
        if not (counted := await self._counted(run)):
            return self.judged(run, "flaky", "It failed in that way too seldom to rule out chance.", first)
        run = await self.with_controls(counted, failure(run, first), finding)
        if run.is_intermittent and not run.control:
            why = "It fails only sometimes, which counts only if it never does on the base or with a fix."
            return self.judged(run, "flaky", why, first)
        if not (run.control or run.breaks) and (why := await self._why_unrelated(run, finding.accused.path)):
            return self.judged(run, "broken", why, first, failure=())
        if run.on_base != "same":
            return self.judged(run, "reproduced", "", first, exercises=True)
        if self.change.is_to_blame(finding):
            why = "It fails alike on the base, but the change brought the accused lines or the requirement."
            return self.judged(run, "reproduced", why, first, exercises=True)
        return self.judged(run, "preexisting", "It fails in the same way on the base.", first, exercises=True)

    async def with_controls(self, run: Run, shown: frozenset[str], finding: Finding) -> Run:
        found: dict[str, Any] = {"failure": tuple(sorted(shown)), "control": None, "with_fix": None}
        if finding.fix:
            found["with_fix"] = trial = await self._try_fix(run, finding)
            found["control"] = "fix" if trial.result == "verified" else None
        if base := self.change.base:
            done = await self.on_base(run, shown)
            on_base = "passes" if done.status == 0 else "same" if shown <= failure(run, done) else "differs"
            found |= {"on_base": on_base, "base_output": self._kept(done)}
            stand_ins = self.change.on_base(finding.accused.path)
            if on_base == "passes" and await self._runs(run, base, stand_ins):
                found["control"] = "base"
        return run.model_copy(update=found)

    async def on_base(self, run: Run, shown: frozenset[str]) -> Completed:
        done = await self.attempt(run, self.change.base)
        if done.status != 0 and (earlier := renamed(run, self.change.renames)) != run:
            # Only a like failure counts: the new names may also have meant something else.
            again = await self.attempt(earlier, self.change.base)
            return again if shown <= failure(run, again) else done
        return done

    async def with_fix(self, run: Run, finding: Finding) -> tuple[FixTrial, dict[str, TextFile]]:
        """What one run with the fix shows, before any guard is tried; and the files as it leaves them."""
        try:
            fixed = self.change.with_fix(finding, kept=run.files)
        except InputError as error:
            return FixTrial(result="fails", why=f"It cannot be applied: {error}"), {}
        done = await self.attempt(run, files=as_bytes(fixed))
        seen = {"diff": self.change.diff_to(fixed), "output": self._kept(done)}
        if done.status != 0:
            return FixTrial(result="fails", why="The run still fails with it.", **seen), fixed
        return FixTrial(result="verified", **seen), fixed

    async def attempt(
        self, run: Run, tree: str | None = None, files: Files = NO_FILES, *, probing: bool = False
    ) -> Completed:
        """When `probing` what a run needs, a failed build does not stop it: the run may not use the build."""
        tree = tree or self.change.tree
        execute = partial(
            self.sandbox.workspace(Access.RUN, tree).run,
            run.command,
            timeout=HANG_SECONDS if run.shows == HANGS else self.sandbox.run_seconds,
            despite_setup=probing,
        )
        for _ in range(run.tries if run.is_intermittent else 1):
            if (done := await execute(files={**run.files, **files})).status != 0:
                return done
        if not run.breaks:
            return done
        # Tests are too weak if they pass on the broken code too, so for this run a pass is the failure.
        try:
            done = await execute(files={**run.files, **files, **self.change.edited(run.breaks, tree, files)})
        except InputError as error:
            return Completed(1, f"The break cannot be applied: {error}", "")
        return (
            Completed(1, f"{done.output}\n{SURVIVES}", "")
            if done.status == 0
            else Completed(0, done.output, "")
        )

    def judged(
        self, run: Run, result: RunResult, why: str, done: Completed | None = None, **more: Any
    ) -> Run:
        return run.model_copy(update={"result": result, "why": why, "output": self._kept(done), **more})

    async def repeated(
        self, run: Run, until: Callable[[Completed], bool], patience: int = 1
    ) -> list[Completed]:
        end, tried = time.monotonic() + patience * _REPEAT_SECONDS, [await self.attempt(run)]
        while not until(tried[-1]) and len(tried) < patience * _MOST_REPEATS and time.monotonic() < end:
            tried.append(await self.attempt(run))
        return tried

    async def _counted(self, run: Run) -> Run | None:
        """The run with its `tries`. None if it fails too seldom for any number of passes to tell."""
        tried = await self.repeated(run, until=lambda done: not failure(run, done))
        if failure(run, tried[-1]):
            return run.model_copy(update={"tries": len(tried) + 1})
        tries, failures, end = len(tried), len(tried) - 1, time.monotonic() + _SAMPLE_SECONDS
        while failures < _ENOUGH_FAILURES and tries < _MOST_SAMPLES and time.monotonic() < end:
            tries, failures = tries + 1, failures + bool(failure(run, await self.attempt(run)))
        # Fisher's exact test: the chance that no failure at all falls among a control's tries.
        for passes in range(1, 3 * tries):
            if comb(tries, failures) < _CHANCE * comb(tries + passes, failures):
                return run.model_copy(update={"tries": passes, "is_intermittent": True})
        return None

    async def _calls(self, run: Run, path: str) -> bool:
        """Whether a passing run fails once the changed functions of this file are broken."""
        change = self.change
        base = change.base if change.base_text(path) != change.text(change.tree, path) else None
        armed, idle = (broken(change.trees, change.tree, base, path, armed=armed) for armed in (True, False))
        if await self._passes(run, change.tree, {path: armed}):
            return False
        return idle == armed or await self._passes(run, change.tree, {path: idle})

    async def _why_unrelated(self, run: Run, accused: str) -> str:
        if failure(run, await self.attempt(run, files={accused: ""}, probing=True)):
            return "It fails in that way with the accused code blanked too, so it says nothing of that code."
        text = self.change.text(self.change.tree, accused)
        if not text or not is_program(accused, text):
            return ""
        if set(run.failure) <= failure(
            run, await self.attempt(run, files=disabled({accused: text}), probing=True)
        ):
            return "It only reads the accused file's text, and never runs it. Call the code."
        return ""

    async def _try_fix(self, run: Run, finding: Finding) -> FixTrial:
        trial, fixed = await self.with_fix(run, finding)
        if trial.result == "fails":
            return trial
        accused = finding.accused.path
        texts = {path: file.text for path, file in fixed.items()}
        text = texts.get(accused, self.change.text(self.change.tree, accused))
        if not await self._runs(
            run, self.change.tree, texts if text is None else {accused: text}, as_bytes(fixed)
        ):
            why = "The run passes with it, but never runs the accused code."
            return trial.model_copy(update={"result": "fails", "why": why})
        return trial

    async def with_guards(self, checked: Sequence[tuple[Run, Finding | None]]) -> list[Run]:
        """The runs, once the guards have been tried with the fixes that made them pass."""
        fixes = list(dict.fromkeys(finding.fix for run, finding in checked if finding and run.is_fixed))
        broken = await self._breaking(fixes)

        def marked(run: Run, finding: Finding | None) -> Run:
            if not (finding and run.with_fix and run.is_fixed and (why := broken.get(finding.fix))):
                return run
            trial = run.with_fix.model_copy(update={"result": "breaks_guards", "why": why})
            return run.model_copy(
                update={"with_fix": trial, "control": None if run.control == "fix" else run.control}
            )

        return list(starmap(marked, checked))

    async def _breaking(self, fixes: Sequence[Fix]) -> dict[Fix, str]:
        """Those that break a guard, and how. All that fit together are tried at once, then by halves."""
        together: list[Fix] = []
        files: Files = NO_FILES
        for fix in fixes:
            with suppress(InputError):
                files = {**files, **self.change.edited(fix, self.change.tree, files)}
                together.append(fix)
        if not together:
            return {}
        broken = await self._breaking([fix for fix in fixes if fix not in together])
        if not await self._broken_guards(files):
            return broken
        if half := len(together) // 2:
            return broken | await self._breaking(together[:half]) | await self._breaking(together[half:])
        # Twice, so that one flaky run does not brand a good fix.
        return broken | {together[0]: await self._broken_guards(files)}

    async def _broken_guards(self, fixed: Files) -> str:
        # A guard that failed with no list of tests cannot show that it got worse.
        usable = [run for run in self.guards if run.guard.blocking and (run.allows_pass or run.failures)]
        tree = self.change.tree
        task = RunGuards(tuple(run.guard for run in usable), tree, base=tree, files=fixed)
        for before in usable:
            ran = await run_guard(before.guard, task, self.sandbox)
            fails_as_before = (
                not before.allows_pass and ran.failures and {*ran.failures} <= {*before.failures}
            )
            if not ran.allows_pass and not fails_as_before:
                tests = ", ".join([name for name in ran.failures if name not in ran.preexisting][:5])
                return f"With it, the guard {before.guard.name} fails{tests and f' ({tests})'}."
        return ""

    async def _runs(self, run: Run, tree: str, code: Mapping[str, str], under: Files = NO_FILES) -> bool:
        """Whether a passing run needs this code to work. A search of its text passes all the same."""
        programs = {path: text for path, text in code.items() if is_program(path, text)}
        return not programs or not await self._passes(run, tree, {**under, **disabled(programs)})

    async def _passes(self, run: Run, tree: str, files: Files) -> bool:
        return (await self.attempt(run, tree, files, probing=True)).status == 0

    def _kept(self, done: Completed | None) -> str:
        return kept_output(without_local_paths(done.output, self.change.trees.root)) if done else ""


def as_bytes(files: Mapping[str, TextFile]) -> Files:
    return {path: file.data for path, file in files.items()}
