"""Running a saved reproduction again."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from rebut.config import load
from rebut.core.steps import Access
from rebut.git.frozen import Trees
from rebut.sandbox import Completed, find_sandbox


def reproduce(
    root: str | None,
    folder: str,
    command: str,
    paths: Sequence[str],
    *,
    allow: Sequence[str],
    unconfined: bool,
) -> Completed:
    """A file that the project has by now stays, since the user may have kept it as a test and edited it."""
    trees = Trees(Path(root or ".").resolve())
    settings = load(trees, allow=allow).run
    files = {path: Path(folder, path).read_bytes() for path in paths if not (trees.root / path).exists()}

    async def run() -> Completed:
        sandbox = await find_sandbox(trees.root, unconfined=unconfined, settings=settings, trees=trees)
        with closing(sandbox):
            return await sandbox.workspace(Access.RUN).run(command, files=files)

    return asyncio.run(run())
