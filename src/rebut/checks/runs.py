"""Running what a seat offers as proof.

A failure counts only if it shows what the seat said it would, does so every time, and depends on the accused
code. A control, a tree on which the run passes, shows that it fails because of that code. All this stops
accidents and lazy fakes, not a determined liar.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rebut.checks.change import Change, disabled
from rebut.checks.guards import run_guard
from rebut.checks.output import failure, kept_output, why_broken, without_local_paths
from rebut.core.evidence import HANGS, Finding, FixTrial, Run, RunResult
from rebut.core.steps import Access
from rebut.core.tasks import NO_FILES, Files, FixesTried, GuardRun, Rerun, RunGuards, Since, TryFixes
from rebut.errors import InputError, RebutError
from rebut.sandbox import Completed, Sandbox
from rebut.text.editing import TextFile
from rebut.text.kinds import is_program
from rebut.text.quotes import locate

HANG_SECONDS = 15

# Twice at least; a quick run is repeated further, since a coin comes up the same way twice quite often.
_MOST_REPEATS = 12
_REPEAT_SECONDS = 1.5
# For learning, file by file, what one passing run depends on.
_DEPENDENCE_SECONDS = 30


@dataclass
class RunChecker:
    sandbox: Sandbox
    change: Change
    guards: Sequence[GuardRun] = ()
    """As they came out on the tree. A fix must not make one worse."""
    _broken_by: dict[str, str] = field(default_factory=dict)

    async def check(self, offered: Run, finding: Finding | None, scope: Sequence[str] = ()) -> Run:
        """A run about a finding or, with none, a check in favour of the files in `scope`."""
        run = Run(command=offered.command, files=offered.files, shows=offered.shows.strip())
        if not self.sandbox.can_run:
            return self.judged(run, "not_run", self.sandbox.advice)
        try:
            first = await self.attempt(run)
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
        needed, end = list(texts) if len(texts) == 1 else [], time.monotonic() + _DEPENDENCE_SECONDS
        for path in texts if len(texts) > 1 else ():
            one = disabled({path: texts[path]})
            if time.monotonic() < end and not await self._passes(run, self.change.tree, one):
                needed.append(path)
        return self.judged(run, "passed", "", done, exercises=True, depends_on=tuple(needed))

    async def failed(self, run: Run, first: Completed, finding: Finding) -> Run:
        if why := why_broken(run, first, self.sandbox.run_seconds):
            return self.judged(run, "broken", why, first)
        if not await self._fails_every_time(run):
            return self.judged(run, "flaky", "It did not fail in that way every time.", first)
        run = await self.with_controls(run, failure(run, first), finding)
        if not (run.control or (run.with_fix and run.with_fix.result == "breaks_guards")) and (
            why := await self._why_unrelated(run, finding.accused.path)
        ):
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
            done = await self.attempt(run, base)
            if done.status != 0 and (earlier := self.change.with_old_names(run)) != run:
                # Only a like failure counts: the new names may also have meant something else.
                again = await self.attempt(earlier, base)
                done = again if shown <= failure(run, again) else done
            on_base = "passes" if done.status == 0 else "same" if shown <= failure(run, done) else "differs"
            found |= {"on_base": on_base, "base_output": self._kept(done)}
            stand_ins = self.change.on_base(finding.accused.path)
            if on_base == "passes" and await self._runs(run, base, stand_ins):
                found["control"] = "base"
        return run.model_copy(update=found)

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
        return await self.sandbox.workspace(Access.RUN, tree or self.change.tree).run(
            run.command,
            files={**run.files, **files},
            timeout=HANG_SECONDS if run.shows == HANGS else self.sandbox.run_seconds,
            despite_setup=probing,
        )

    def judged(
        self, run: Run, result: RunResult, why: str, done: Completed | None = None, **more: Any
    ) -> Run:
        return run.model_copy(update={"result": result, "why": why, "output": self._kept(done), **more})

    async def _fails_every_time(self, run: Run) -> bool:
        end = time.monotonic() + _REPEAT_SECONDS
        for repeat in range(_MOST_REPEATS):
            if repeat and time.monotonic() > end:
                break
            if not failure(run, await self.attempt(run)):
                return False
        return True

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
        if trial.diff not in self._broken_by:
            self._broken_by[trial.diff] = await self._broken_guards(as_bytes(fixed))
        why = self._broken_by[trial.diff]
        return trial.model_copy(update={"result": "breaks_guards", "why": why}) if why else trial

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


MOST_FIX_TRIALS = 60

_WHY: dict[Since, str] = {
    "open": "It still fails in the same way.",
    "fixed": "Its run passes now.",
    "stale": "Its run now fails in another way.",
}


async def rerun(finding: Finding, checker: RunChecker) -> Rerun:
    """What has become of a finding. Whether one that never had a run is stale is for the rules to say."""
    accused, change = finding.accused, checker.change
    line = (
        None
        if accused.removed
        else locate(accused.text, change.text(change.tree, accused.path) or "", accused.line)
    )
    finding = finding.model_copy(
        update={"accused": accused.model_copy(update={"line": line or accused.line})}
    )
    tried = [await _again(run, finding, checker) for run in finding.evidence if isinstance(run, Run)]
    # One run that still fails keeps the fault open, and it is fixed only when all pass.
    tried.sort(key=lambda one: ("open", "stale", "fixed").index(one[0]))
    since, why = (tried[0][0], tried[0][1].why) if tried else ("open", "")
    now = finding.model_copy(update={"evidence": tuple(run for _, run in tried)}) if tried else finding
    return Rerun(since=since, why=why, finding=now)


async def _again(earlier: Run, finding: Finding, checker: RunChecker) -> tuple[Since, Run]:
    run = Run(command=earlier.command, files=earlier.files, shows=earlier.shows, failure=earlier.failure)
    if not checker.sandbox.can_run:
        return "stale", checker.judged(run, "not_run", checker.sandbox.advice)
    try:
        done = await checker.attempt(run)
        # A failure that has become rare is not fixed.
        done = await checker.attempt(run) if done.status == 0 else done
        if done.status == 0:
            if (passed := await checker.passed(run, done, [finding.accused.path])).exercises:
                return "fixed", passed.model_copy(update={"why": _WHY["fixed"]})
            why = f"Its run passes, but no longer depends on {finding.accused.path}."
            return "stale", passed.model_copy(update={"why": why})
        if not (shown := failure(run, done)) or (run.failure and shown.isdisjoint(run.failure)):
            return "stale", checker.judged(run, "broken", _WHY["stale"], done)
        if earlier.result != "reproduced":
            run = await checker.with_controls(run, shown, finding)
        else:
            # The controls hold while it fails in the same way, so only its fix is tried again.
            trial = earlier.with_fix if finding.fix else None
            if trial and earlier.is_fixed:
                trial, _ = await checker.with_fix(run, finding)
            run = earlier.model_copy(update={"failure": tuple(sorted(shown)), "with_fix": trial})
    except RebutError as error:
        return "stale", checker.judged(run, "broken", str(error))
    return "open", checker.judged(run, "reproduced", _WHY["open"], done, exercises=True)


async def try_fixes(task: TryFixes, checker: RunChecker) -> FixesTried:
    passed: dict[tuple[str, str], bool] = {}
    same: dict[str, set[str]] = {}
    for id, finding, other, run in task.trials:
        # Two findings that have a fix each are one fault only if each fix does for both.
        other_way = passed.get((other, id))
        if other_way is False or other in same.get(id, ()) or len(passed) == MOST_FIX_TRIALS:
            continue
        passed[id, other] = await _passes_with_fix(run, finding, checker)
        if passed[id, other] and other_way:
            merged = same.get(id, {id}) | same.get(other, {other})
            same |= dict.fromkeys(merged, merged)
    return FixesTried(fixed=tuple(pair for pair, has_passed in passed.items() if has_passed))


async def _passes_with_fix(run: Run, finding: Finding, checker: RunChecker) -> bool:
    try:
        files = checker.change.with_fix(finding, kept=run.files)
        return (await checker.attempt(run, files=as_bytes(files))).status == 0
    except RebutError:
        return False
