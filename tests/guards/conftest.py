import asyncio
from contextlib import closing

import pytest
from support.checkouts import repository, write

from rebut.checks.guards import run_guard
from rebut.core.tasks import Guard, RunGuards
from rebut.git.frozen import Trees
from rebut.sandbox import RunSettings, find_sandbox


@pytest.fixture
def judged(project):
    def run(command, tree, base, settings=None, **task):
        guard = Guard(name="tests", commands=(command,))

        async def running():
            with closing(await find_sandbox(project, settings=RunSettings(**settings or {}))) as sandbox:
                return await run_guard(guard, RunGuards((guard,), tree, base, **task), sandbox)

        return asyncio.run(running())

    return run


@pytest.fixture
def guarded(project, judged):
    def run(command, base, change, **task):
        trees = Trees(write(repository(project, {"shop.py": "RATE = 1\n"} | base), change))
        return judged(command, trees.freeze(), trees.head(), **task)

    return run
