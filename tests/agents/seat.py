"""Seats one agent in the working directory, and gives it briefs: `seat.py AGENT ACCESS < briefs.json`.

A process of its own, since an agent CLI must run in the namespace of its scripted model.
"""

import asyncio
import json
import os
import sys
from contextlib import closing
from pathlib import Path

from rebut.agents import choosing
from rebut.config import load
from rebut.core.brief import Brief
from rebut.core.steps import Access
from rebut.errors import AgentError
from rebut.git.frozen import Trees
from rebut.sandbox import find_sandbox


async def main(value, access):
    agent = choosing.build(choosing.bind(value, config := load(Trees(Path.cwd()))), config)
    with closing(
        await find_sandbox(Path.cwd(), unconfined=os.environ.get("REBUT_SANDBOX") == "none")
    ) as sandbox:
        workspace = sandbox.workspace(Access(access))
        for brief in json.load(sys.stdin):
            try:
                reply = await agent.speak(Brief(**brief), workspace)
                print(json.dumps({"answer": reply.answer, "model": reply.model, **reply.usage.model_dump()}))
            except AgentError as error:
                print(json.dumps({"error": str(error), "retry": error.retry}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
