"""Trying known runs again: on a later tree, and with another finding's fix."""

from rebut.checks.output import failure
from rebut.checks.runs import RunChecker, as_bytes
from rebut.core.evidence import Finding, Run
from rebut.core.tasks import FixesTried, Rerun, Since, TryFixes
from rebut.errors import RebutError
from rebut.text.quotes import locate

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
