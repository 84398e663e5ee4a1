"""Starting, following and steering debates.

A debate runs in a process of its own, so it goes on when the client leaves. No tool takes a program, a guard
or a way out of the sandbox, and none gives a verdict, a waiver or an abandonment: those are a person's.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

import rebut
from rebut.api.result import Result
from rebut.api.seats import WAIT_SECONDS
from rebut.api.steering import cancel
from rebut.errors import InputError
from rebut.mcp.desk import Desk
from rebut.mcp.paging import page_of
from rebut.mcp.tools import ADDS, ASKS_MODELS, EDITS_FILES, READS, SETTLES, Json, Tool
from rebut.watcher import Watcher


def _without_nul(word: str) -> str:
    if "\0" in word:
        raise ValueError("it cannot hold a NUL character")
    return word


Word = Annotated[str, AfterValidator(_without_nul)]
"""What would be an argument on a command line."""
Words = Annotated[Sequence[Word], BeforeValidator(lambda words: [words] if isinstance(words, str) else words)]
Seconds = Annotated[float | None, Field(ge=0)]

_TOPIC_CHARS = 200
_LISTED = 50
_UNDER_WAY = ("running", "waiting")


async def start_duel(
    desk: Desk, document: Word, topic: str | None = None, agents: Words = (), again: bool = False
) -> Json:
    """Have two agents argue over a Markdown document. Returns at once: follow with wait_result. agents fill
    the seats in order and wrap around: claude, codex, gemini, opencode, PROVIDER:MODEL, local, a slot of
    rebut.toml, or open (left for moa_wait_turn). Leave it out unless the user chose.
    again repeats a finished duel."""
    return await _start(desk, rebut.duel, document, topic=topic, again=again, agents=agents)


async def join_duel(
    desk: Desk,
    document: Word,
    name: str,
    topic: str | None = None,
    model_id: str | None = None,
    again: bool = False,
) -> Json:
    """Take a seat yourself in a duel over a Markdown document, against whoever else joins it on the same
    topic. Then loop on moa_wait_turn and moa_submit_turn, with the id as task_id and name as agent_id."""
    return await _start(desk, rebut.join, document, name, topic=topic, model_id=model_id, again=again)


async def start_verify(
    desk: Desk,
    question: str | None = None,
    paths: Words = (),
    base: Word | None = None,
    committed: bool = False,
    agents: Words = (),
    rounds: int = 2,
    debaters: int = 3,
    id: str | None = None,
) -> Json:
    """Debate a question about the code, to SAFE, RISKY or NEEDS_HUMAN on checked evidence. paths, or base
    (a git ref to compare with), fix the scope. Returns at once. agents: as in start_duel; ["open"] opens
    every seat."""
    settings = {"base": base, "committed": committed, "rounds": rounds, "debaters": debaters, "id": id}
    return await _start(desk, rebut.verify, question, paths, agents=agents, **settings)


async def start_pair(
    desk: Desk,
    task: str | None = None,
    pair: Word | None = None,
    base: Word | None = None,
    agents: Words = (),
    max_rounds: int | None = None,
    escalation: Literal["human", "tiebreaker", "both", "none", "promote"] | None = None,
) -> Json:
    """Have one agent make a change, editing the user's files, and another attack it. With no task they
    debate the change that is there. pair names one of .ratchet/pairs. Returns at once. agents: as in
    start_duel."""
    settings = {"name": pair, "base": base, "max_rounds": max_rounds, "escalation": escalation}
    return await _start(desk, rebut.pair, task, agents=agents, **settings)


async def continue_debate(
    desk: Desk,
    id: str,
    how: Literal["resume", "restart", "another-round"] = "resume",
    note: str = "",
    agents: Words = (),
) -> Json:
    """Go on with an interrupted debate; a pair can also restart, or get another round. The seats read note.
    Returns at once."""
    relayed = f"(Written by the user's agent.) {note}" if note.strip() else ""
    return await _start(desk, rebut.resume, id, how=how, note=relayed, agents=agents)


async def cancel_debate(desk: Desk, id: str) -> Json:
    """Stop a debate's agents now. No accepted turn is lost, and continue_debate goes on from there."""
    return _reported(desk, await asyncio.to_thread(cancel, id, root=desk.project.root))


async def wait_result(desk: Desk, id: str, timeout: Seconds = None) -> Json:
    """Wait up to 24 s for a debate to end, and give its outcome and report. On retry, call again."""
    if (found := await standing(desk, id))["status"] not in _UNDER_WAY:
        return found
    mailbox = desk.project.mailbox
    debate = await mailbox.until(found["id"], lambda d: d.closed or d.interruption, bounded(timeout))
    if (found := await standing(desk, debate.id))["status"] not in _UNDER_WAY:
        return found
    return found | {"stage": debate.stage, "waiting_for": [due.seat for due in debate.due], "retry": True}


async def list_debates(desk: Desk, page: Annotated[int, Field(ge=1)] = 1) -> Json:
    """The project's debates, newest first, 50 a page."""
    listings = desk.project.debates()
    shown = listings[(page - 1) * _LISTED : page * _LISTED]
    fields = ("id", "format", "status", "stage", "turns", "created")
    rows = [
        {name: getattr(one, name) for name in fields} | {"topic": one.topic[:_TOPIC_CHARS]} for one in shown
    ]
    return {"debates": rows, "total": len(listings)}


async def read_debate(desk: Desk, id: str, page: int = 1) -> Json:
    """A debate's turns, evidence and conclusion so far, as text, a page at a time."""
    result = await asyncio.to_thread(rebut.show, id, root=desk.project.root)
    text, pages = page_of(result.text, page)
    return _heading(desk, result) | {"page": page, "pages": pages, "text": text}


def bounded(timeout: float | None) -> float:
    """A wait that is answered within `WAIT_SECONDS`, on a busy machine too."""
    return min(WAIT_SECONDS - 1, WAIT_SECONDS if timeout is None else timeout)


async def standing(desk: Desk, id: str) -> Json:
    return _reported(desk, await asyncio.to_thread(rebut.show, id, root=desk.project.root))


class _Notes(Watcher):
    def __init__(self) -> None:
        self.heard: list[str] = []

    def note(self, text: str) -> None:
        self.heard.append(text)


async def _start(
    desk: Desk, begin: Callable[..., Result], *subject: object, agents: Sequence[str] = (), **settings: Any
) -> Json:
    if any(value.partition(":")[0].strip().lower() == "cmd" for value in agents):
        raise InputError(
            "An agent may not name a program. The user can bind a slot to it in their rebut.toml."
        )
    notes = _Notes()
    options = {"root": desk.project.root, "agents": agents, "detach": True, "watcher": notes}
    result = await asyncio.to_thread(begin, *subject, **settings, **options)
    filled = {seat["name"]: seat["agent"] for seat in result.seats}
    return _reported(desk, result) | {"seats": filled, "notes": notes.heard}


def _heading(desk: Desk, result: Result) -> Json:
    heading = {"id": result.id, "format": result.format, "status": result.status, "outcome": result.outcome}
    return heading | {"card_url": desk.page.url(result.id)}


def _reported(desk: Desk, result: Result) -> Json:
    if result.status == "interrupted":
        why = result.reason or "Its runner is gone."
        return _heading(desk, result) | {"reason": f"{why} continue_debate goes on from here."}
    if result.status != "complete":
        return _heading(desk, result)
    card = f"Page: {desk.page.url(result.id)} (`rebut watch {result.id}` serves it later)"
    report, pages = page_of(f"{card}\n{result.conclusion}", 1)
    more = {"more": "The report is cut short. It ends the text of read_debate."} if pages > 1 else {}
    return _heading(desk, result) | {"record": result.record, "report": report, **more}


TOOLS = (
    Tool(start_duel, ASKS_MODELS),
    Tool(join_duel, ADDS),
    Tool(start_verify, ASKS_MODELS),
    Tool(start_pair, EDITS_FILES),
    Tool(wait_result, READS),
    Tool(list_debates, READS),
    Tool(read_debate, READS),
    Tool(continue_debate, EDITS_FILES),
    Tool(cancel_debate, SETTLES),
)
