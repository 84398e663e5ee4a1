"""The lone reviewer: one plain request, answered with a shell."""

import asyncio
from contextlib import closing
from pathlib import Path
from typing import Literal

from cases import BASE_BRANCH, Case, Failure, Run
from pydantic import BaseModel

from rebut import Brief, config
from rebut.agents import choosing
from rebut.core.answers import Refusal, parse
from rebut.core.events import Turn
from rebut.core.steps import Access
from rebut.git.frozen import Trees
from rebut.sandbox import find_sandbox


class Fault(BaseModel):
    claim: str
    severity: Literal["critical", "major", "minor"]
    run: Run | None = None


class Review(Turn):
    faults: tuple[Fault, ...]


def request(case: Case, root: Path) -> str:
    template = Path(__file__).with_name("request.md").read_text(encoding="utf-8")
    return template.format(root=root, base=BASE_BRANCH, tests=case.tests)


def answer_file(root: Path) -> Path:
    return root.with_suffix(".answer.json")


def leave_request(case: Case, root: Path) -> Path:
    """For someone outside."""
    file = root.with_suffix(".request.md")
    file.write_text(f"{request(case, root)}\nSave the JSON as {answer_file(root)}.\n", encoding="utf-8")
    return file


def ask(case: Case, root: Path, value: str) -> None:
    settings = config.load(Trees(root))
    agent = choosing.build(choosing.bind(value, settings), settings)
    brief = Brief("review", "reviewer", "review", 1, (), request(case, root), Review.model_json_schema())

    async def review() -> Review:
        await agent.prepare(lambda _: None)
        with closing(await find_sandbox(root)) as sandbox:
            return _parsed((await agent.speak(brief, sandbox.workspace(Access.RUN))).answer)

    with closing(agent):
        answer_file(root).write_text(asyncio.run(review()).model_dump_json(indent=2), encoding="utf-8")


def read_answer(root: Path) -> Review:
    if not answer_file(root).exists():
        raise Failure(f"There is no answer yet in {answer_file(root)}.")
    return _parsed(answer_file(root).read_text(encoding="utf-8"))


def _parsed(answer: str | dict) -> Review:
    try:
        return parse(answer, Review)
    except Refusal as refusal:
        raise Failure(f"The reviewer's answer is not valid: {' '.join(refusal.reasons)}") from None
