"""The verify's MCP tools."""

from rebut.formats.verify.start import verify
from rebut.ui.mcp.context import ToolContext
from rebut.ui.mcp.debates import Word, Words, start_detached
from rebut.ui.mcp.tools import ASKS_MODELS, Json, Tool


async def start_verify(
    context: ToolContext,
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
    return await start_detached(context, verify, question, paths, agents=agents, **settings)


TOOLS = (Tool(start_verify, ASKS_MODELS),)
