"""Doing the engine tasks that only a pair asks for."""

import asyncio
from pathlib import Path

from rebut.core.events import Event
from rebut.formats.pair.checkout import Checkout
from rebut.formats.pair.rules.tasks import CompareFiles, PairTask
from rebut.sandbox import Sandbox


async def perform(task: PairTask, root: Path, sandbox: Sandbox) -> Event:
    match task:
        case CompareFiles():
            return await asyncio.to_thread(Checkout(root).compared, task.tree, task.since)
    raise TypeError(f"A pair has no way to do {task!r}.")
