"""What works on this machine, found by trying it as a debate would."""

import asyncio
import os
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from rebut.agents import choosing, cli
from rebut.agents.base import Agent
from rebut.agents.config import Config, load
from rebut.core.access import Access
from rebut.core.answers import Refusal, parse
from rebut.core.brief import Brief
from rebut.core.events import OPEN, Turn
from rebut.engine.project import Project, Root
from rebut.errors import InputError, RebutError
from rebut.sandbox import Sandbox, find_sandbox, survey
from rebut.sandbox.environment import SEAT_MARK

DEFAULT_SECONDS = 90.0

Status = Literal["works", "broken", "missing", "untried"]


class _Ready(Turn):
    ready: bool


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str
    """What was seen and, if it does not work, the fix."""


@dataclass(frozen=True)
class Diagnosis:
    agents: list[Check]
    sandboxes: list[Check]
    """Best first."""
    chosen: list[str]
    """The agents that a debate with the same flags would use."""
    why: str

    @property
    def failing(self) -> list[str]:
        chosen = (check for check in self.agents if check.name in self.chosen)
        return [check.name for check in chosen if check.status in ("broken", "missing")]

    @property
    def ready(self) -> bool:
        """A debate needs its agents. With no sandbox it only runs no commands."""
        return not self.failing

    @property
    def sandbox(self) -> str | None:
        return next((check.name for check in self.sandboxes if check.status == "works"), None)

    def to_json(self) -> dict[str, Any]:
        return {"ready": self.ready, "sandbox": self.sandbox, **asdict(self)}


def doctor(*, agents: Sequence[str] = (), timeout: float = DEFAULT_SECONDS, root: Root = None) -> Diagnosis:
    """Try the sandboxes, and `agents` or else all that can be found. Each agent costs one short call."""
    if os.environ.get(SEAT_MARK):
        raise InputError("A seat of a debate may not start agents. Answer the brief yourself.")
    if not 0 < timeout <= 1e9:
        raise InputError(f"--timeout is {timeout}. Give a number above 0, up to 1e9.")
    with Project(root) as project:
        return asyncio.run(_diagnose(project.root, agents, timeout))


async def _diagnose(root: Path, named: Sequence[str], timeout: float) -> Diagnosis:
    config = load(root)
    chosen, why = (list(named), "from --agent") if named else choosing.choose(config)
    values = dict.fromkeys(named or (*cli.NAMES, *choosing.keyed(), *chosen, *config.slots, "local"))
    sandboxes = [
        Check(probe.name, "works" if probe.works else "broken", f"{probe.detail} {probe.fix}".strip())
        for probe in await survey(root)
    ]
    if not sandboxes:
        off = os.environ.get("REBUT_SANDBOX")
        detail = (
            "REBUT_SANDBOX turns it off. Unset that variable." if off else "rebut has none for this system."
        )
        sandboxes = [Check("any", "missing", detail)]
    # In an empty folder, an agent can neither see the project nor leave anything in it.
    with TemporaryDirectory(prefix="rebut-doctor-") as empty:
        sandbox = await find_sandbox(Path(empty).resolve())
        with closing(sandbox):
            checks = await asyncio.gather(*(_check(value, config, sandbox, timeout) for value in values))
    return Diagnosis(checks, sandboxes, chosen, why)


async def _check(value: str, config: Config, sandbox: Sandbox, timeout: float) -> Check:
    try:
        binding = choosing.bind(value, config)
        agent = choosing.build(binding, config)
    except RebutError as error:
        absent = value in cli.NAMES and value not in cli.installed()
        return Check(value, "missing" if absent else "broken", str(error))
    if agent is None:
        return Check(value, "untried", f"Whoever fills an {OPEN} seat does so from outside.")
    with closing(agent):
        if binding.kind == "local":
            return Check(value, "untried", _local(binding.argument))
        if binding.kind == "cmd":
            return Check(value, "untried", "The program is there. Only a real brief can test it.")
        try:
            async with asyncio.timeout(timeout):
                return Check(value, "works", await _ask(agent, sandbox))
        except TimeoutError:
            advice = "Check the network and its login, or raise --timeout."
            return Check(value, "broken", f"It gave no answer within {timeout:g} s. {advice}")
        except RebutError as error:
            return Check(value, "broken", str(error))
        except Refusal as refusal:
            return Check(
                value, "broken", f"It answered, but not as asked: {refusal.reasons[0]} Try another model."
            )


async def _ask(agent: Agent, sandbox: Sandbox) -> str:
    task = 'Use no tool. Answer with this JSON object and nothing else: {"ready": true}'
    brief = Brief("doctor", "doctor", "doctor", 1, (), task, _Ready.model_json_schema())
    started = time.monotonic()
    await agent.prepare(lambda _: None)
    reply = await agent.speak(brief, sandbox.workspace(Access.READ))
    parse(reply.answer, _Ready)
    return f"{reply.model or agent.model} answered in {time.monotonic() - started:.1f} s."


def _local(name: str) -> str:
    from rebut.agents.local import weights

    sources = [weights.source_of(name)] if name else [weights.DEFAULT, weights.FALLBACK]
    for source in sources:
        if isinstance(source, weights.OnDisk) or source.entry.exists():
            return f"{source.name} is on this machine."
    return f"It needs no account, and downloads {sources[0].name} on first use."
