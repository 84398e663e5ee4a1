"""Running what a seat offers as proof.

A failure counts only if it shows what the seat said it would, does so every time, and goes away when the
accused code is blanked. That stops accidents and lazy fakes, not a determined liar.
"""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from rebut.core.access import Access
from rebut.core.evidence import HANGS, Run, RunResult
from rebut.core.quoting import clipped
from rebut.errors import RebutError
from rebut.sandbox import Completed, Sandbox, Workspace

RUN_SECONDS = 60
HANG_SECONDS = 15
OUTPUT_CHARS = 4_000

# Twice at least; a quick run is repeated further, since a coin comes up the same way twice quite often.
_MOST_REPEATS = 12
_REPEAT_SECONDS = 1.5

_NOISE = re.compile(r"0x[0-9a-f]+|\d+(?:\.\d+)? ?(?:ms|s)\b|(?<=line )\d+|(?<=\w:)\d+|/tmp/\S+")
_MARGIN = re.compile(r"^\s*(?:>|\d+ \|)?\s*")


@dataclass(frozen=True)
class RunChecker:
    """Where runs are tried: the frozen code, and the base that it is compared with."""

    sandbox: Sandbox
    tree: str
    base: str | None

    async def check(self, offered: Run, accused: Sequence[str]) -> Run:
        run = Run(command=offered.command, files=offered.files, shows=offered.shows.strip())
        if not self.sandbox.can_run:
            return _judged(run, "not_run", self.sandbox.advice)
        try:
            run = await self._check(run, accused)
        except RebutError as error:
            return _judged(run, "broken", str(error))
        # A view stands at the project's own path, which would read as if the run had written there.
        return run.model_copy(update={"output": run.output.replace(f"{self._view(self.tree).root}/", "")})

    async def _check(self, run: Run, accused: Sequence[str]) -> Run:
        began = time.monotonic()
        first = await self._try(run, self.tree)
        if first.status == 0:
            exercises = bool(accused) and (await self._try(run, self.tree, accused)).status != 0
            why = "" if exercises else "It passes with the code in question blanked, too."
            return _judged(run, "passed", why, first, exercises=exercises)
        failure = _failure(run, first)
        if why := _why_broken(run, first, failure):
            return _judged(run, "broken", why, first)
        for repeat in range(_MOST_REPEATS):
            if repeat and time.monotonic() - began > _REPEAT_SECONDS:
                break
            if not _failure(run, await self._try(run, self.tree)):
                return _judged(run, "flaky", "It did not fail in that way every time.", first)
        if not accused or _failure(run, await self._try(run, self.tree, accused)):
            why = "It fails in that way with the accused code blanked too, so it says nothing of that code."
            return _judged(run, "broken", why, first)
        if self.base and failure <= _failure(run, await self._try(run, self.base)):
            return _judged(run, "preexisting", "It fails in the same way on the base.", first, exercises=True)
        return _judged(run, "reproduced", "", first, exercises=True)

    async def _try(self, run: Run, tree: str, blanked: Sequence[str] = ()) -> Completed:
        return await self._view(tree).run(
            run.command,
            files=run.files | dict.fromkeys(blanked, ""),
            timeout=HANG_SECONDS if run.shows == HANGS else RUN_SECONDS,
        )

    def _view(self, tree: str) -> Workspace:
        return self.sandbox.workspace(Access.RUN, tree)


def kept_output(output: str) -> str:
    return clipped(output, OUTPUT_CHARS, head=0.25)


def _failure(run: Run, completed: Completed) -> frozenset[str]:
    """The lines that show the promised failure, without what differs between two runs; empty if none do."""
    if run.shows == HANGS:
        return frozenset([HANGS] if completed.timed_out else [])
    if completed.timed_out or completed.status == 0 or not run.shows or run.shows not in completed.output:
        return frozenset()
    telling = max(run.shows.splitlines(), key=len).strip()
    lines = {line for line in completed.output.splitlines() if telling in line}
    # A traceback repeats the test's source, message and all, whatever it was that went wrong.
    source = {line.strip() for text in (run.command, *run.files.values()) for line in text.splitlines()}
    printed = {line for line in lines if line == telling or _MARGIN.sub("", line).strip() not in source}
    if not printed and "AssertionError" in completed.output:
        printed = lines
    return frozenset(_NOISE.sub("", line).strip() for line in printed)


def _why_broken(run: Run, completed: Completed, failure: frozenset[str]) -> str:
    if completed.status in (126, 127):
        return "Its command could not be started."
    for path in run.files:
        place = rf'{re.escape(path)}(?:", line |:)\d+\n(?:.*\n){{0,4}}?.*(?:Syntax|Indentation|Tab)Error'
        if re.search(place, completed.output):
            return f"{path} has a syntax error."
    if failure:
        return ""
    if completed.timed_out:
        return f"It did not end within {RUN_SECONDS} s."
    if not run.shows:
        return f"It exited with status {completed.status}, and names no failure under `shows`."
    return "It did not hang." if run.shows == HANGS else "It failed, but its output does not hold `shows`."


def _judged(
    run: Run, result: RunResult, why: str, completed: Completed | None = None, *, exercises: bool = False
) -> Run:
    output = kept_output(completed.output) if completed else ""
    return run.model_copy(update={"result": result, "why": why, "output": output, "exercises": exercises})
