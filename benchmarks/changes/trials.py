"""Running a test on a case, in rebut's sandbox: a model may have written it."""

import asyncio
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from cases import Run, git

from rebut.core.steps import Access
from rebut.sandbox import Completed, find_sandbox

_SECONDS = 120
_HANG_SECONDS = 20
_HANGS = "timeout"


def attempt(root: Path, run: Run, laid: Mapping[str, str] | None = None) -> Completed:
    """Run it on a throw-away view of the checkout, with `laid` written over its files."""

    async def confined() -> Completed:
        with closing(await find_sandbox(root)) as sandbox:
            return await sandbox.workspace(Access.RUN).run(
                run.command,
                files={**_generated(root), **(laid or {}), **run.files},
                timeout=_HANG_SECONDS if run.shows == _HANGS else _SECONDS,
            )

    return asyncio.run(confined())


def fails(root: Path, run: Run) -> bool:
    done = attempt(root, run)
    if run.shows == _HANGS:
        return done.timed_out
    return not done.timed_out and done.status != 0 and run.shows.strip() in done.output


def passes(root: Path, run: Run, laid: Mapping[str, str] | None = None) -> bool:
    return attempt(root, run, laid).status == 0


def _generated(root: Path) -> dict[str, str]:
    """Modules that the setup wrote and git ignores. A score must not depend on which of them a view has."""
    ignored = git(root, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory").splitlines()
    return {path: (root / path).read_text(encoding="utf-8") for path in ignored if path.endswith(".py")}
