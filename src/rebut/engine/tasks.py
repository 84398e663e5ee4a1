"""The work that formats ask of the engine."""

import asyncio
from pathlib import Path

from rebut.checks.change import Change
from rebut.checks.runs import RunChecker
from rebut.core.events import Event, Interrupted
from rebut.core.scope import ReadScope
from rebut.core.steps import EngineTask, FormatTask, Stop
from rebut.core.tasks import GuardsRan, ProofsRerun, RerunProofs, RunGuards, SaveTree, TreeSaved, TryFixes
from rebut.engine.format import format_named
from rebut.git.frozen import Trees
from rebut.sandbox import Sandbox


async def perform(task: EngineTask, root: Path, sandbox: Sandbox) -> Event:
    match task:
        case Stop():
            return Interrupted(reason=task.reason)
        case SaveTree():
            return TreeSaved(tree=await asyncio.to_thread(Trees(root).freeze))
        case ReadScope():
            from rebut.checks.scope import read_scope

            return await asyncio.to_thread(read_scope, Trees(root), task)
        case RunGuards():
            from rebut.checks.guards import run_guard

            return GuardsRan(runs=tuple([await run_guard(guard, task, sandbox) for guard in task.guards]))
        case FormatTask() if tasks := format_named(task.format).module("tasks"):
            event: Event = await tasks.perform(task, root, sandbox)
            return event
        case RerunProofs():
            from rebut.checks.reruns import rerun

            checker = RunChecker(sandbox, Change(Trees(root), task.tree, task.base), task.guards)
            return ProofsRerun(reruns=tuple([await rerun(finding, checker) for finding in task.findings]))
        case TryFixes():
            from rebut.checks.reruns import try_fixes

            return await try_fixes(task, RunChecker(sandbox, Change(Trees(root), task.tree, None)))
    raise TypeError(f"The runner has no way to do {task!r}.")
