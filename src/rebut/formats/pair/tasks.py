"""Doing the engine tasks that only a pair asks for."""

import asyncio
from pathlib import Path

from rebut.core.events import Event
from rebut.engine.format import format_named
from rebut.engine.launcher import Options
from rebut.engine.project import Project
from rebut.errors import RebutError
from rebut.formats.pair.checkout import Checkout
from rebut.formats.pair.events import Rechecked
from rebut.formats.pair.steps import CompareFiles, PairTask, Recheck
from rebut.sandbox import Sandbox

_LOOK_SECONDS = 1


async def perform(task: PairTask, root: Path, sandbox: Sandbox) -> Event:
    match task:
        case CompareFiles():
            return await asyncio.to_thread(Checkout(root).compared, task.tree, task.since)
        case Recheck():
            return await _recheck(task, root)
    raise TypeError(f"A pair has no way to do {task!r}.")


async def _recheck(task: Recheck, root: Path) -> Rechecked:
    # Detached, since a thread that ran it could not be stopped by Ctrl-C.
    options = Options(root=root, no_sandbox=task.unconfined, detach=True)
    result = await asyncio.to_thread(format_named(task.review_format).recheck, task.review, options)
    with Project(root) as project:
        while (result := project.result(result.id)).status == "running":
            await project.mailbox.until(result.id, lambda d: d.closed or d.interruption, _LOOK_SECONDS)
    if not result.outcome:
        raise RebutError(f"The recheck {result.id} did not finish. {result.reason or 'Its runner is gone.'}")
    return Rechecked(
        id=result.id,
        outcome=result.outcome,
        reason=result.reason or "",
        exit_status=result.exit_status,
        since={finding["id"]: finding["since"] for finding in result.details["findings"]},
    )
