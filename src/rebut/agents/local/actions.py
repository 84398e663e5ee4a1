"""A turn for which the format has no interview: a few actions, each bound by a schema, then the answer."""

import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from pydantic import TypeAdapter

from rebut.agents.tools import tools_for
from rebut.core.brief import Brief, Respondent
from rebut.errors import AgentError
from rebut.sandbox import Workspace
from rebut.text.quoting import clipped, fenced
from rebut.text.templates import render

MAX_ACTIONS = 6
_RESULT_CHARS = 1500
_ANSWER_TOKENS = 768
_TEMPERATURE = 0.2
_AFTER_REFUSAL = 0.8


@dataclass(frozen=True)
class _Step:
    tool: str
    arguments: str
    result: str


async def act(brief: Brief, workspace: Workspace, respondent: Respondent) -> Mapping[str, Any]:
    tools = {tool.__name__: tool for tool in tools_for(workspace)}
    manuals = {name: (inspect.getdoc(tool) or "").partition("\n\n") for name, tool in tools.items()}
    steps: list[_Step] = []
    purposes = {name: purpose for name, (purpose, _, _) in manuals.items()}
    prompt = partial(render, "agents/local/actions.md", brief=brief, purposes=purposes, steps=steps)
    temperature = _AFTER_REFUSAL if brief.rejected else _TEMPERATURE
    ask = partial(respondent.ask, max_tokens=_ANSWER_TOKENS, temperature=temperature)

    names = [*tools, "answer"]
    while len(steps) < MAX_ACTIONS:
        name = names[
            await respondent.choose(
                prompt(wanted=None), [f" {name}" for name in names], opening="I will", temperature=temperature
            )
        ]
        if name not in tools:
            break
        schema = TypeAdapter(cast(Any, tools[name])).json_schema()
        arguments = await ask(prompt(wanted=name, usage=manuals[name][2]), schema)
        written = json.dumps(arguments, ensure_ascii=False)
        # A small model that repeats an action will go on repeating it.
        if arguments is None or (steps and (steps[-1].tool, steps[-1].arguments) == (name, written)):
            break
        steps.append(_Step(name, written, fenced(clipped(await tools[name](**arguments), _RESULT_CHARS))))

    answer = await ask(prompt(wanted="answer"), brief.schema)
    if not isinstance(answer, dict):
        raise AgentError(
            f"The local model did not finish within {_ANSWER_TOKENS} tokens. Try a stronger agent.",
            retry=True,
        )
    return answer
