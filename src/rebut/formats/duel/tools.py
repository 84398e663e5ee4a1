"""The duel's MCP tools."""

import asyncio

from rebut.formats.duel.revising import revise
from rebut.formats.duel.start import duel, join
from rebut.ui.mcp.context import ToolContext
from rebut.ui.mcp.debates import Word, Words, start_detached
from rebut.ui.mcp.paging import page_of
from rebut.ui.mcp.tools import ADDS, ASKS_MODELS, EDITS_FILES, Json, Tool


async def start_duel(
    context: ToolContext, document: Word, topic: str | None = None, agents: Words = (), again: bool = False
) -> Json:
    """Have two agents argue over a document (.md, .mdx, .rst, .adoc, .txt). Returns at once: follow with
    wait_result. agents fill the seats in order and wrap around: claude, codex, gemini, opencode,
    PROVIDER:MODEL, local, a slot of rebut.toml, or open (left for moa_wait_turn). Leave it out unless the
    user chose. again repeats a finished duel."""
    return await start_detached(context, duel, document, topic=topic, again=again, agents=agents)


async def join_duel(
    context: ToolContext,
    document: Word,
    name: str,
    topic: str | None = None,
    model_id: str | None = None,
    again: bool = False,
) -> Json:
    """Take a seat yourself in a duel over a document, against whoever else joins it on the same
    topic. Then loop on moa_wait_turn and moa_submit_turn, with the id as task_id and name as agent_id."""
    return await start_detached(context, join, document, name, topic=topic, model_id=model_id, again=again)


async def revise_document(
    context: ToolContext, id: str, points: Words = (), apply: bool = False, page: int = 1
) -> Json:
    """An ended duel's agreed edits as a patch, with conflicts named. points, such as P1, takes those alone.
    apply writes the document: only if the user asked."""
    revised = await asyncio.to_thread(revise, id, points, apply=apply, root=context.project.root)
    patch, pages = page_of(revised.patch, 1 if apply else page)
    return revised.to_json() | {"patch": patch, "pages": pages, "report": revised.report}


TOOLS = (Tool(start_duel, ASKS_MODELS), Tool(join_duel, ADDS), Tool(revise_document, EDITS_FILES))
