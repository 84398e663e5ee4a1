"""Starting, following and steering debates.

A debate runs in a process of its own, so it goes on when the client leaves. No tool takes a program, a guard
or a way out of the sandbox, and none gives a verdict, a waiver or an abandonment: those are a person's.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from rebut.engine.project import show
from rebut.engine.result import Result
from rebut.engine.seats import WAIT_SECONDS
from rebut.engine.steering import cancel, resume
from rebut.engine.watcher import Watcher
from rebut.errors import InputError
from rebut.ui.mcp.context import ToolContext
from rebut.ui.mcp.paging import page_of
from rebut.ui.mcp.tools import EDITS_FILES, READS, SETTLES, Json, Tool


def _without_nul(word: str) -> str:
    if "\0" in word:
        raise ValueError("it cannot hold a NUL character")
    return word


Word = Annotated[str, AfterValidator(_without_nul)]
"""What would be an argument on a command line."""
Words = Annotated[Sequence[Word], BeforeValidator(lambda words: [words] if isinstance(words, str) else words)]
Seconds = Annotated[float | None, Field(ge=0)]

RELAYED = "(Written by the user's agent.)"
_TOPIC_CHARS = 200
_LISTED = 50
_UNDER_WAY = ("running", "waiting")


async def continue_debate(
    context: ToolContext,
    id: str,
    how: Literal["resume", "restart", "another-round"] = "resume",
    note: str = "",
    agents: Words = (),
) -> Json:
    """Go on with an interrupted debate; a pair can also restart, or get another round. The seats read note.
    Returns at once."""
    relayed = f"{RELAYED} {note}" if note.strip() else ""
    return await start_detached(context, resume, id, how=how, note=relayed, agents=agents)


async def cancel_debate(context: ToolContext, id: str) -> Json:
    """Stop a debate's agents now. No accepted turn is lost, and continue_debate goes on from there."""
    return _reported(context, await asyncio.to_thread(cancel, id, root=context.project.root))


async def wait_result(context: ToolContext, id: str, timeout: Seconds = None) -> Json:
    """Wait up to 24 s for a debate to end, and give its outcome and report. On retry, call again."""
    if (found := await standing(context, id))["status"] not in _UNDER_WAY:
        return found
    mailbox = context.project.mailbox
    debate = await mailbox.until(found["id"], lambda d: d.closed or d.interruption, bounded(timeout))
    if (found := await standing(context, debate.id))["status"] not in _UNDER_WAY:
        return found
    return found | {"stage": debate.stage, "waiting_for": [due.seat for due in debate.due], "retry": True}


async def list_debates(context: ToolContext, page: Annotated[int, Field(ge=1)] = 1) -> Json:
    """The project's debates, newest first, 50 a page."""
    listings = context.project.debates()
    shown = listings[(page - 1) * _LISTED : page * _LISTED]
    fields = ("id", "format", "status", "stage", "turns", "created")
    rows = [
        {name: getattr(one, name) for name in fields} | {"topic": one.topic[:_TOPIC_CHARS]} for one in shown
    ]
    return {"debates": rows, "total": len(listings)}


async def read_debate(context: ToolContext, id: str, page: int = 1) -> Json:
    """A debate's turns, evidence and conclusion so far, as text, a page at a time."""
    result = await asyncio.to_thread(show, id, root=context.project.root)
    text, pages = page_of(result.text, page)
    return _heading(context, result) | {"page": page, "pages": pages, "text": text}


def bounded(timeout: float | None) -> float:
    """A wait that is answered within `WAIT_SECONDS`, on a busy machine too."""
    return min(WAIT_SECONDS - 1, WAIT_SECONDS if timeout is None else timeout)


async def standing(context: ToolContext, id: str) -> Json:
    return _reported(context, await asyncio.to_thread(show, id, root=context.project.root))


class _Notes(Watcher):
    def __init__(self) -> None:
        self.heard: list[str] = []

    def note(self, text: str) -> None:
        self.heard.append(text)


async def start_detached(
    context: ToolContext,
    begin: Callable[..., Result],
    *subject: object,
    agents: Sequence[str] = (),
    **settings: Any,
) -> Json:
    if any(value.partition(":")[0].strip().lower() in ("cmd", "acp") for value in agents):
        raise InputError(
            "An agent may not name a program. The user can bind a slot to it in their rebut.toml."
        )
    notes = _Notes()
    options = {"root": context.project.root, "agents": agents, "detach": True, "watcher": notes}
    result = await asyncio.to_thread(begin, *subject, **settings, **options)
    filled = {seat["name"]: seat["agent"] for seat in result.seats}
    return _reported(context, result) | {"seats": filled, "notes": notes.heard}


def _heading(context: ToolContext, result: Result) -> Json:
    heading = {"id": result.id, "format": result.format, "status": result.status, "outcome": result.outcome}
    return heading | {"card_url": context.page.url(result.id)}


def _reported(context: ToolContext, result: Result) -> Json:
    if result.status == "interrupted":
        why = result.reason or "Its runner is gone."
        return _heading(context, result) | {"reason": f"{why} continue_debate goes on from here."}
    if result.status != "complete":
        return _heading(context, result)
    card = f"Page: {context.page.url(result.id)} (`rebut watch {result.id}` serves it later)"
    report, pages = page_of(f"{card}\n{result.conclusion}", 1)
    more = {"more": "The report is cut short. It ends the text of read_debate."} if pages > 1 else {}
    return _heading(context, result) | {"record": result.record, "report": report, **more}


TOOLS = (
    Tool(wait_result, READS),
    Tool(list_debates, READS),
    Tool(read_debate, READS),
    Tool(continue_debate, EDITS_FILES),
    Tool(cancel_debate, SETTLES),
)
