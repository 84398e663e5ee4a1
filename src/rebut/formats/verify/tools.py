"""The verify's MCP tools."""

from rebut.formats.verify import answering, rechecking, start
from rebut.formats.verify.events import Effort
from rebut.ui.mcp.context import ToolContext
from rebut.ui.mcp.debates import RELAYED, Word, Words, start_detached
from rebut.ui.mcp.tools import ADDS, ASKS_MODELS, Json, Tool


async def start_verify(
    context: ToolContext,
    question: str | None = None,
    paths: Words = (),
    base: Word | None = None,
    head: Word | None = None,
    staged: bool = False,
    committed: bool = False,
    pr: int | Word | None = None,
    effort: Effort | None = None,
    agents: Words = (),
    rounds: int | None = None,
    debaters: int = 3,
    id: str | None = None,
    again: bool = False,
) -> Json:
    """Review code, to SAFE, RISKY or NEEDS_HUMAN on checked evidence. With no arguments: this branch against
    the main one. paths, or base (a git ref to compare with), fix the scope. It follows the last verify, and
    reads only what changed, unless again. Returns at once. agents: as in start_duel; ["open"] opens every
    seat."""
    code = {"base": base, "head": head, "staged": staged, "committed": committed, "pr": pr}
    course = {"effort": effort, "rounds": rounds, "debaters": debaters, "id": id, "again": again}
    return await start_detached(context, start.verify, question, paths, agents=agents, **code, **course)


async def recheck(context: ToolContext, id: str | None = None) -> Json:
    """Rerun a verify's proofs and guards on the code as it is now, with no model. Default: this branch's
    last verify. SAFE means that nothing is open. Follow with wait_result on the new id."""
    return await start_detached(context, rechecking.recheck, id)


async def dispute_finding(
    context: ToolContext, id: str, finding: str, reason: str, agents: Words = ()
) -> Json:
    """Argue that a verify's finding is wrong. Two seats answer, and it is dismissed if both give way. Follow
    with wait_result."""
    relayed = f"{RELAYED} {reason}" if reason.strip() else ""
    return await start_detached(context, answering.dispute, id, finding, reason=relayed, agents=agents)


TOOLS = (Tool(start_verify, ASKS_MODELS), Tool(recheck, ADDS), Tool(dispute_finding, ASKS_MODELS))
