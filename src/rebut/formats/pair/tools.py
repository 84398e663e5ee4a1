"""The pair's MCP tools."""

from typing import Literal

from rebut.formats.pair import start
from rebut.formats.pair.fixing import start as fixing
from rebut.ui.mcp.context import ToolContext
from rebut.ui.mcp.debates import Word, Words, start_detached
from rebut.ui.mcp.tools import EDITS_FILES, Json, Tool


async def start_pair(
    context: ToolContext,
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
    return await start_detached(context, start.pair, task, agents=agents, **settings)


async def start_fix(
    context: ToolContext, id: Word, findings: Words = (), keep_tests: bool = False, agents: Words = ()
) -> Json:
    """Fix a verify's findings (default: all that block) in the user's files, then recheck. Verified fixes
    cost no model call; a pair takes the rest. keep_tests adds the reproductions as tests."""
    return await start_detached(context, fixing.fix, id, findings, agents=agents, keep_tests=keep_tests)


TOOLS = (Tool(start_pair, EDITS_FILES), Tool(start_fix, EDITS_FILES))
