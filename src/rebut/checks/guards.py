"""Running the project's own checks. A failure belongs to the change until the base fails in the same way."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rebut.checks.failures import any_passed, named_failures
from rebut.checks.runs import kept_output
from rebut.core.access import Access
from rebut.core.code import Guard, GuardRun, RunGuards
from rebut.core.quoting import one_line
from rebut.errors import RebutError
from rebut.sandbox import Completed, Sandbox

GUARD_SECONDS = 1800

_NO_TOOL = re.compile(
    r"^.*(?:: (?:command )?not found|python[\d.]*: No module named \S+|make.*: No such file or directory"
    r"|Failed to spawn: .*|no such (?:sub)?command: .*)$",
    re.MULTILINE,
)
_NO_NETWORK = re.compile(
    r"^.*(?:network is unreachable|failure in name resolution|could not resolve host"
    r"|name or service not known"
    r"|nodename nor servname|ENETUNREACH|EAI_AGAIN|ENOTFOUND|dial tcp|network connectivity is disabled"
    r"|offline mode|--offline was specified).*$",
    re.MULTILINE | re.IGNORECASE,
)
# Runners that do not say so when they stop at the first failure.
_STOPS_EARLY = re.compile(r"\s--?(?:failfast|bail)\b|unittest\b.*\s-[a-z]*f\b")
_LAST_STEP = re.compile(r"(.*\S)\s*(?:&&|;|\n)\s*[^\s;]", re.DOTALL)


async def run_guard(guard: Guard, task: RunGuards, sandbox: Sandbox) -> GuardRun:
    if not sandbox.can_run:
        return GuardRun(guard=guard, result="not_run", why=sandbox.advice)
    try:
        return await _Trial(guard, task, sandbox).run()
    except RebutError as error:
        return GuardRun(guard=guard, result="not_run", why=str(error))


@dataclass(frozen=True)
class _Trial:
    guard: Guard
    task: RunGuards
    sandbox: Sandbox

    async def run(self) -> GuardRun:
        results = [(command, await self._try(command, self.task.tree)) for command in self.guard.commands]
        failed = [
            await self._failure(command, done)
            for command, done in results
            if done.status != 0 or (self.guard.expect == "empty" and done.output.strip())
        ]
        if not failed:
            output = kept_output("\n".join(done.output for _, done in results))
            needed = tuple([path for path in self.task.scope if await self._depends_on(path)])
            return GuardRun(
                guard=self.guard, result="passed", output=output, exercises=bool(needed), depends_on=needed
            )
        if stopped := next((run for run in failed if run.result == "not_run"), None):
            return stopped
        named = failed if all(run.failures for run in failed) else []
        new = {name for run in named for name in run.failures if name not in run.preexisting}
        failures = tuple(dict.fromkeys(name for run in named for name in run.failures))
        return GuardRun(
            guard=self.guard,
            result="failed",
            output=kept_output("\n".join(run.output for run in failed)),
            why=" ".join(dict.fromkeys(run.why for run in failed if run.why)),
            failures=failures,
            preexisting=tuple(name for name in failures if name not in new),
        )

    async def _failure(self, command: str, done: Completed) -> GuardRun:
        run = GuardRun(guard=self.guard, result="failed", output=kept_output(done.output))
        if done.timed_out:
            return run.model_copy(update={"why": f"It did not end within {GUARD_SECONDS} s."})
        base = self.task.base
        same = base == self.task.tree and not self.task.files
        on_base = done if same else await self._try(command, None) if base else None
        # What runs on the base and not here was broken by the change.
        if (obstacle := _obstacle(done)) and (on_base is None or _obstacle(on_base)):
            return run.model_copy(update={"result": "not_run", "why": obstacle})
        failures = named_failures(done.output)
        if not failures or not await self._ran_to_its_end(command):
            also = on_base is not None and on_base.status != 0
            why = "It fails on the base too, but no list of tests accounts for the whole failure." * also
            return run.model_copy(update={"why": why})
        before = named_failures(on_base.output) if on_base and on_base.status else {}
        alike = tuple(name for name, how in failures.items() if before.get(name) == how)
        return run.model_copy(update={"failures": tuple(failures), "preexisting": alike})

    async def _ran_to_its_end(self, command: str) -> bool:
        """In `pytest && mypy`, an old failing test would hide whatever mypy has to say."""
        if _STOPS_EARLY.search(command):
            return False
        earlier = _LAST_STEP.match(command.replace("\\\n", " "))
        return not earlier or (await self._try(earlier[1].removesuffix("&&"), self.task.tree)).status == 0

    async def _depends_on(self, path: str) -> bool:
        for command in self.guard.commands:
            if (await self._try(command, self.task.tree, [path])).status != 0:
                return True
        return False

    async def _try(self, command: str, tree: str | None, blanked: Sequence[str] = ()) -> Completed:
        files = {**self.task.files, **dict.fromkeys(blanked, "")} if tree else {}
        workspace = self.sandbox.workspace(Access.RUN, tree or self.task.base)
        return await workspace.run(command, files=files, timeout=GUARD_SECONDS)


def _obstacle(done: Completed) -> str:
    """Why a command could not run its checks at all; empty if it could."""
    if done.status == 0 or any_passed(done.output):
        return ""
    if said := _NO_NETWORK.search(done.output):
        return (
            f"It needs the network, which guards do not get ({one_line(said[0])[:200]}). "
            "Fetch what it needs beforehand, or use a guard that works offline."
        )
    said = None if named_failures(done.output) else _NO_TOOL.search(done.output)
    if said or done.status in (126, 127):
        cause = one_line(said[0] if said else done.output)[-200:]
        return f"A program that it needs cannot be started ({cause}). Install it, or fix the command."
    return ""
