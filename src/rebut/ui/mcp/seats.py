"""The tools of an open seat. They keep moamcp's names and shapes, so its prompts work unchanged."""

import asyncio
import json
import os
import time
from functools import partial
from typing import Annotated

from pydantic import BeforeValidator, Field, WithJsonSchema

from rebut.core.debate import Debate
from rebut.engine import seats
from rebut.engine.format import format_named
from rebut.errors import InputError
from rebut.ui.mcp.context import ToolContext
from rebut.ui.mcp.debates import Seconds, bounded
from rebut.ui.mcp.replies import SeatReplies
from rebut.ui.mcp.tools import ADDS, READS, SETTLES, Json, Tool


def as_json_text(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value


Content = Annotated[
    str, BeforeValidator(as_json_text), WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "object"}]})
]
Count = Annotated[int, Field(ge=0)]


async def moa_wait_turn(
    context: ToolContext,
    task_id: str,
    agent_id: str,
    since: Count = 0,
    page: int = 1,
    timeout: Seconds = None,
) -> Json:
    """Wait for your turn in an open seat of any debate. On status your_turn, do as `prompt` says; on timeout,
    call again; on debate_complete or closed, stop. since=N leaves out what you have read, up to turn N."""
    if (task_id, agent_id) in context.checks:
        if not await context.checked(task_id, agent_id, bounded(timeout)):
            return {"status": "timeout", "retry": True}
        timeout = 0  # This call has had its wait.
    waited = await seats.attend(context.project, task_id, agent_id, timeout=bounded(timeout), new=since > 0)
    return _replies(waited.debate).to_wait(waited, since, page)


async def moa_submit_turn(
    context: ToolContext,
    task_id: str,
    agent_id: str,
    content: Content,
    signoff: bool = False,
    phase: str | None = None,
    round: int | None = None,
) -> Json:
    """Submit your turn: text in a roundtable, else the JSON object that your prompt asks for. signoff,
    in a roundtable: you have nothing to add. With your prompt's phase and round, a late or repeated turn
    cannot pass for your next."""
    say = partial(seats.say_in, context.project, task_id, agent_id, phase=phase, round=round)
    replies = _replies(context.project.mailbox.look(task_id))
    if turn := replies.plain_turn(content, signoff):
        return replies.to_submit(await say(turn))
    if (earlier := context.checks.get((task_id, agent_id))) and not earlier.done():
        raise InputError("Your last turn is still being checked. Call moa_wait_turn.")
    context.checks[task_id, agent_id] = asyncio.create_task(say(content))
    if said := await context.checked(task_id, agent_id, bounded(None)):
        return replies.to_submit(said)
    return {"checking": True, "next": "Its runs are under way. Do not send it again: call moa_wait_turn."}


async def moa_complete(context: ToolContext, task_id: str) -> Json:
    """Write the archive and give its path. This closes a roundtable, even in mid-debate, and releases its
    waiters. Any other debate must have ended, and gives its report too."""
    return await _replies(context.project.mailbox.look(task_id)).complete(context, task_id)


async def moa_status(context: ToolContext) -> Json:
    """The page's port, and the ids of the debates that have not ended."""
    return {
        "bus": {"port": context.page.port, "mode": context.page.mode},
        "tasks": [listing.id for listing in context.project.debates() if not listing.outcome],
        "pid": os.getpid(),
        "uptime_s": int(time.monotonic() - context.began),
    }


def _replies(debate: Debate) -> SeatReplies:
    replies: SeatReplies = getattr(format_named(debate.format).module("tools"), "REPLIES", SeatReplies())
    return replies


# Prompts that were written for moamcp may pass arguments that only its other features use.
TOOLS = (
    Tool(moa_wait_turn, READS, "ignore"),
    Tool(moa_submit_turn, ADDS, "ignore"),
    Tool(moa_complete, SETTLES, "ignore"),
    Tool(moa_status, READS, "ignore"),
)
