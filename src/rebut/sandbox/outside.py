"""Running a command as the user would: in the project, with no sandbox. Only `rebut init` does so."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from rebut.config import RunSettings
from rebut.sandbox import commands
from rebut.sandbox.backends.plain import Plain
from rebut.sandbox.commands import Command
from rebut.sandbox.completed import Completed
from rebut.sandbox.policy import Policy
from rebut.sandbox.tools import Tools
from rebut.sandbox.views import Views


async def run_outside(
    root: Path, settings: RunSettings, line: str, *, env: Mapping[str, str], collect: Sequence[str]
) -> Completed:
    """After `build` and `start`. Whatever they leave running is ended."""
    views = Views(root, Plain("outside"), settings)
    with closing(views.scratch):
        policy = Policy(root, views.scratch.new() / "tmp", env={"PATH": os.defpath, **os.environ})
        policy.temp.mkdir()
        policy.env["TMPDIR"] = str(policy.temp)
        Tools(views).add_programs(policy, (await views.scan()).dependencies)
        command = Command(
            line,
            settings.guard_seconds,
            settings.build,
            settings.start,
            env=env,
            collect=collect,
            limited=False,
        )
        return await commands.run(command, policy, views.backend, settings)
