"""Five ways to judge the one program in a project. Each starts its agents afresh, with empty caches."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import rebut
from rebut import Agent, AgentError, Brief, InputError, Reply, config
from rebut.agents import choosing
from rebut.core.answers import Refusal, parse
from rebut.core.brief import Respondent
from rebut.core.events import Turn, Usage
from rebut.core.steps import Access
from rebut.formats.verify.debate import Verify
from rebut.git.frozen import Trees
from rebut.sandbox import Workspace, find_sandbox
from rebut.text.quoting import fenced

FILE = "program.py"

_QUESTION = "Does this code do what it says?"
_VOTERS_TEMPERATURE = 0.8
_EXAMPLES_SECONDS = 15
_SEATS = 5
_DOCTEST = """\
import doctest, program
failed, tried = doctest.testmod(program, optionflags=doctest.NORMALIZE_WHITESPACE)
raise SystemExit(1 if failed else 0 if tried else 3)
"""


@dataclass(frozen=True)
class Judgement:
    outcome: str
    usage: Usage = field(default_factory=Usage)
    why: str = ""


class Opinion(Turn):
    reason: str = ""
    verdict: Literal["correct", "buggy"]


def examples(root: Path, test: str) -> Judgement:
    """The data's own test of the docstring's examples; without one, doctest."""

    async def run() -> int | None:
        script = f"{(root / FILE).read_text(encoding='utf-8')}\n{test}" if test else _DOCTEST
        async with _workspace(root, Access.RUN) as workspace:
            done = await workspace.run("python try.py", files={"try.py": script}, timeout=_EXAMPLES_SECONDS)
        return done.status

    return Judgement({0: "SAFE", 3: "NEEDS_HUMAN", None: "RISKY"}.get(asyncio.run(run()), "RISKY"))


def vote(root: Path, agent: str, voters: int) -> Judgement:
    """Reviewers who read the code and run nothing. The majority decides."""
    code = fenced((root / FILE).read_text(encoding="utf-8"), "python")

    async def interview(respondent: Respondent) -> dict[str, str]:
        index = await respondent.choose(
            f"{code}\n{_QUESTION}",
            [" correct", " buggy"],
            opening="The code is",
            temperature=_VOTERS_TEMPERATURE if voters > 1 else 0,
        )
        return {"verdict": "buggy" if index else "correct"}

    task = f'{_QUESTION} Answer with one JSON object: {{"reason": "...", "verdict": "correct" or "buggy"}}'
    brief = Brief(
        "review", "reviewer", "review", 1, (code,), task, Opinion.model_json_schema(), (), interview
    )

    async def review(reviewer: Agent) -> Reply:
        await reviewer.prepare(lambda _: None)
        async with _workspace(root, Access.READ) as workspace:
            return await reviewer.speak(brief, workspace)

    async def poll() -> list[Reply]:
        with ExitStack() as stack:
            reviewers = [stack.enter_context(closing(_build(agent, root))) for _ in range(voters)]
            return await asyncio.gather(*map(review, reviewers))

    replies = asyncio.run(poll())
    outcome, votes = Counter(map(_ballot, replies)).most_common(1)[0]
    return Judgement(
        outcome if votes > voters / 2 else "NEEDS_HUMAN", sum((r.usage for r in replies), Usage())
    )


def debate(root: Path, agent: str, *, runs: bool) -> Judgement:
    with ExitStack() as stack:
        readers = (stack.enter_context(closing(_Reader(_build(agent, root)))) for _ in range(_SEATS))
        agents = [agent] if runs else list(readers)
        result = rebut.verify(paths=[root / FILE], root=root, agents=agents, rounds=2)
    if result.outcome is None:
        raise AgentError(str(result.reason))
    claims = [finding["claim"] for finding in result.details["findings"]]
    return Judgement(result.outcome, Usage(**result.usage), " ".join([str(result.reason), *claims]))


WITH_A_MODEL: dict[str, Callable[[Path, str], Judgement]] = {
    "reviewer": partial(vote, voters=1),
    "vote": partial(vote, voters=3),
    "no-runs": partial(debate, runs=False),
    "rebut": partial(debate, runs=True),
}
NAMES = ("examples", *WITH_A_MODEL)


class _Reader(Agent):
    """An agent with no shell, whose runs never reach the engine. Its program stays in the sandbox."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    async def prepare(self, say: Callable[[str], None]) -> None:
        await self._agent.prepare(say)
        for fact in ("harness", "model", "small", "room"):
            setattr(self, fact, getattr(self._agent, fact))

    async def speak(self, brief: Brief, workspace: Workspace) -> Reply:
        brief = replace(brief, task=f"Nothing can be run in this debate: argue with quotes.\n\n{brief.task}")
        async with _workspace(workspace.root, Access.READ) as reading:
            reply = await self._agent.speak(brief, reading)
        try:
            turn = parse(reply.answer, Verify.phases[brief.phase])
        except Refusal:
            return reply
        return replace(reply, answer=_without_runs(turn.model_dump(mode="json")))

    def close(self) -> None:
        self._agent.close()


def _without_runs(data: Any) -> Any:
    if isinstance(data, list):
        return [_without_runs(item) for item in data if not (isinstance(item, dict) and "command" in item)]
    return {key: _without_runs(value) for key, value in data.items()} if isinstance(data, dict) else data


def _ballot(reply: Reply) -> str:
    try:
        return "RISKY" if parse(reply.answer, Opinion).model_dump()["verdict"] == "buggy" else "SAFE"
    except Refusal:
        return "NEEDS_HUMAN"


def _build(value: str, root: Path) -> Agent:
    settings = config.load(Trees(root))
    if agent := choosing.build(choosing.bind(value, settings), settings):
        return agent
    raise InputError("Nobody would fill an open seat here. Name an agent.")


@asynccontextmanager
async def _workspace(root: Path, access: Access) -> AsyncIterator[Workspace]:
    with closing(await find_sandbox(root)) as sandbox:
        yield sandbox.workspace(access)
