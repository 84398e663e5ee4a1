"""The work that formats ask of the engine."""

import asyncio
from pathlib import Path

from rebut.core.code import GuardsRan, ReadScope, RunGuards, SaveTree, TreeSaved
from rebut.core.events import Event, Interrupted
from rebut.core.steps import Chore, Stop
from rebut.sandbox import Sandbox
from rebut.subjects.trees import Trees


async def perform(chore: Chore, root: Path, sandbox: Sandbox) -> Event:
    match chore:
        case Stop():
            return Interrupted(reason=chore.reason)
        case SaveTree():
            return TreeSaved(tree=await asyncio.to_thread(Trees(root).freeze))
        case ReadScope():
            from rebut.evidence.scope import read_scope

            return await asyncio.to_thread(read_scope, Trees(root), chore)
        case RunGuards():
            from rebut.evidence.guards import run_guard

            return GuardsRan(runs=tuple([await run_guard(guard, chore, sandbox) for guard in chore.guards]))
    raise TypeError(f"The runner has no way to do {chore!r}.")
