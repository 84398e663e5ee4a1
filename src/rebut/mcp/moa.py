"""The mailbox's tools. Their names, arguments and results are moamcp's, so its prompts work unchanged."""

import asyncio
import json
import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema
from pydantic_core import from_json

from rebut.api import roundtable, seats
from rebut.core.brief import Brief
from rebut.core.debate import Debate
from rebut.core.events import Event
from rebut.core.templates import render
from rebut.errors import InputError
from rebut.formats.roundtable.events import Noted
from rebut.formats.roundtable.rules import UNANIMOUS, Roundtable, entry
from rebut.mcp.debates import Seconds, bounded, standing
from rebut.mcp.desk import Desk
from rebut.mcp.paging import page_of
from rebut.mcp.tools import ADDS, READS, SETTLES, Json, Tool


class _Agent(BaseModel):
    model_config = ConfigDict(extra="allow")

    id: str
    binding_slot: str | None = None


class _Rules(BaseModel):
    rounds: int | None = None
    turn_timeout: float | None = None
    max_chars: int | None = None


class _Preset(BaseModel):
    model_config = ConfigDict(extra="allow")

    agents: list[Annotated[_Agent, BeforeValidator(lambda a: {"id": a} if isinstance(a, str) else a)]]
    debate: _Rules | None = None


def _decoded(value: object) -> object:
    """Models often send an object as the text of its JSON."""
    return from_json(value) if isinstance(value, str) else value


def _encoded(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value


Preset = Annotated[_Preset, BeforeValidator(_decoded), WithJsonSchema({"type": "object"})]
Content = Annotated[
    str, BeforeValidator(_encoded), WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "object"}]})
]
Count = Annotated[int, Field(ge=0)]


async def moa_init(desk: Desk, task_id: str, preset_config: Preset) -> Json:
    """Open a roundtable: a free-text debate whose seats speak in order. preset_config is
    {agents: [id or {id, binding_slot}], debate?: {rounds: 2, turn_timeout: seconds, max_chars}}."""
    rules = preset_config.debate or _Rules()
    opened = roundtable.opening(
        task_id,
        [agent.model_dump(exclude_none=True) for agent in preset_config.agents],
        config=preset_config.model_extra,
        **rules.model_dump(exclude_none=True),
    )
    desk.project.mailbox.open(Roundtable(task_id), opened, *roundtable.open_seats(opened))
    agents = [a.model_dump(include={"id", "binding_slot"}, exclude_none=True) for a in preset_config.agents]
    return {"ok": True, "card_url": desk.page.url(task_id), "agents": agents}


async def moa_start_debate(desk: Desk, task_id: str, reference_results: Any) -> Json:
    """Start a roundtable. reference_results, any JSON value, is what its seats argue over."""
    reference = roundtable.storable(reference_results, "reference_results")
    _change(desk, task_id, lambda table: table.start(reference))
    return {"ok": True}


async def moa_wait_turn(
    desk: Desk, task_id: str, agent_id: str, since: Count = 0, page: int = 1, timeout: Seconds = None
) -> Json:
    """Wait for your turn in an open seat of any debate. On status your_turn, do as `prompt` says; on timeout,
    call again; on debate_complete or closed, stop. since=N leaves out what you have read, up to turn N."""
    if (task_id, agent_id) in desk.checks:
        if not await desk.checked(task_id, agent_id, bounded(timeout)):
            return {"status": "timeout", "retry": True}
        timeout = 0  # This call has had its wait.
    waited = await seats.attend(desk.project, task_id, agent_id, timeout=bounded(timeout), new=since > 0)
    debate = waited.debate
    if isinstance(debate, Roundtable) and debate.adjourned:
        return {"status": "closed"}
    if debate.closed:
        ending = {"transcript": debate.lines(since)} if isinstance(debate, Roundtable) else {}
        return {"status": "debate_complete", "outcome": debate.closed.outcome, **ending}
    if waited.interrupted:
        why = debate.interruption.reason if debate.interruption else "Its runner is gone."
        return {"status": "closed", "interrupted": f"{why} Nothing moves until continue_debate is called."}
    if not (due := waited.due):
        stage = {} if isinstance(debate, Roundtable) else {"stage": debate.stage}
        return {"status": "timeout", "retry": True, **stage}
    turn = {"status": "your_turn", "speaker_id": due.seat, "round": due.round}
    if isinstance(debate, Roundtable):
        context = {"reference_results": debate.reference, "transcript": debate.lines(since)}
        return turn | {"prompt": render("mcp/roundtable.md", table=debate, due=due), "full_context": context}
    assert waited.brief
    return turn | _paged(waited.brief, waited.seen, page)


async def moa_submit_turn(
    desk: Desk,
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
    say = partial(seats.say_in, desk.project, task_id, agent_id, phase=phase, round=round)
    if isinstance(desk.project.mailbox.look(task_id), Roundtable):
        return _receipt(await say({"content": content, "signoff": signoff}))
    if (earlier := desk.checks.get((task_id, agent_id))) and not earlier.done():
        raise InputError("Your last turn is still being checked. Call moa_wait_turn.")
    desk.checks[task_id, agent_id] = asyncio.create_task(say(content))
    if said := await desk.checked(task_id, agent_id, bounded(None)):
        return _receipt(said)
    return {"checking": True, "next": "Its runs are under way. Do not send it again: call moa_wait_turn."}


async def moa_complete(desk: Desk, task_id: str) -> Json:
    """Write the archive and give its path. This closes a roundtable, even in mid-debate, and releases its
    waiters. Any other debate must have ended, and gives its report too."""
    mailbox = desk.project.mailbox
    debate = mailbox.change(task_id, lambda d: d.adjourn() if isinstance(d, Roundtable) else ())
    if not debate.closed:
        raise InputError(f"{task_id} has not ended ({debate.stage}). Call wait_result, or cancel_debate.")
    archived = {"ok": True, "archive": str(desk.project.root / debate.record)}
    if not isinstance(debate, Roundtable):
        return archived | await standing(desk, task_id)
    mailbox.write_record(debate)
    return archived


async def moa_status(desk: Desk) -> Json:
    """The page's port, and the ids of the debates that have not ended."""
    return {
        "bus": {"port": desk.page.port, "mode": desk.page.mode},
        "tasks": [listing.id for listing in desk.project.debates() if not listing.outcome],
        "pid": os.getpid(),
        "uptime_s": int(time.monotonic() - desk.began),
    }


async def moa_board_write(
    desk: Desk,
    key: str,
    value: Annotated[str, BeforeValidator(_encoded)],
    scope: str,
    tags: Sequence[str] = (),
    author: str = "anonymous",
) -> Json:
    """Put a note of up to 96 KB on a roundtable's board. scope is "task:<id>". The last write wins."""
    noted = Noted(key=key, value=value, author=author, tags=tuple(tags))
    table = _change(desk, _task_of(scope), lambda table: table.note(noted))
    return {"ok": True, "ts": entry(table.board[0])["ts"]}


async def moa_board_read(
    desk: Desk, scope: str, key: str | None = None, tag: str | None = None, limit: Count = 100
) -> list[Json]:
    """The notes on a roundtable's board, newest first. scope is "task:<id>"."""
    board = _table(desk.project.mailbox.look(_task_of(scope))).board
    return [entry(n) for n in board if key in (None, n.key) and tag in (None, *n.tags)][:limit]


def _paged(brief: Brief, seen: int, page: int) -> Json:
    text, pages = page_of(brief.prompt_after(seen), page)
    return {
        "phase": brief.phase,
        "prompt": render("mcp/brief.md", brief=brief, text=text, page=page, pages=pages),
        **({"page": page, "pages": pages} if pages > 1 else {}),
        **({"schema": brief.schema} if page == pages else {}),
        **({"rejected": brief.rejected} if brief.rejected else {}),
    }


def _receipt(said: seats.Said) -> Json:
    debate = said.receipt.debate
    if not said.receipt.turn:
        repeated = {"repeated": True} if said.receipt.repeated else {}
        tries = {} if said.tries_left is None else {"tries_left": said.tries_left}
        return {"error": _refusal(said), **said.to_json(), **repeated, **tries}
    accepted = said.to_json() | {"turn": said.receipt.turn.number}
    if debate.closed:
        is_early = isinstance(debate, Roundtable) and debate.is_unanimous
        early = {"early": True, "reason": UNANIMOUS} if is_early else {}
        return {**accepted, "debate_complete": True, **early}
    following = {"next_speaker": debate.due[0].seat, "round": debate.due[0].round} if debate.due else {}
    return accepted | following


def _refusal(said: seats.Said) -> str:
    debate = said.receipt.debate
    if not said.receipt.out_of_turn:
        return "turn_refused"
    return "not_your_turn" if debate.due or debate.chore else "debate_not_active"


def _change(desk: Desk, id: str, decide: Callable[[Roundtable], Sequence[Event]]) -> Roundtable:
    return _table(desk.project.mailbox.change(id, lambda debate: decide(_table(debate))))


def _table(debate: Debate) -> Roundtable:
    if not isinstance(debate, Roundtable):
        raise InputError(f"{debate.id} is a {debate.format}. This tool is for a roundtable, from moa_init.")
    return debate


def _task_of(scope: str) -> str:
    if not scope.startswith("task:"):
        raise InputError(f'There is no scope {scope[:100]!r}. A board belongs to a debate: give "task:<id>".')
    return scope.removeprefix("task:")


# Prompts that were written for moamcp may pass arguments that only its other features use.
TOOLS = (
    Tool(moa_init, ADDS, "ignore"),
    Tool(moa_start_debate, ADDS, "ignore"),
    Tool(moa_wait_turn, READS, "ignore"),
    Tool(moa_submit_turn, ADDS, "ignore"),
    Tool(moa_complete, SETTLES, "ignore"),
    Tool(moa_status, READS, "ignore"),
    Tool(moa_board_write, ADDS, "ignore"),
    Tool(moa_board_read, READS, "ignore"),
)
