"""The roundtable's MCP tools. They keep moamcp's names and shapes, so its prompts work unchanged."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator

from rebut.core.debate import Debate
from rebut.core.events import Event
from rebut.core.steps import Due
from rebut.engine.seats import Said, Waited
from rebut.errors import InputError
from rebut.formats.roundtable import start
from rebut.formats.roundtable.debate import UNANIMOUS, Noted, Roundtable, entry
from rebut.formats.roundtable.preset import Limits, Preset
from rebut.text.templates import render
from rebut.ui.mcp.context import ToolContext
from rebut.ui.mcp.replies import SeatReplies
from rebut.ui.mcp.seats import Count, as_json_text
from rebut.ui.mcp.tools import ADDS, READS, Json, Tool


async def moa_init(context: ToolContext, task_id: str, preset_config: Preset) -> Json:
    """Open a roundtable: a free-text debate whose seats speak in order. preset_config is
    {agents: [id or {id, binding_slot}], debate?: {rounds: 2, turn_timeout: seconds, max_chars}}."""
    rules = preset_config.debate or Limits()
    opened = start.opening(
        task_id,
        [agent.model_dump(exclude_none=True) for agent in preset_config.agents],
        config=preset_config.model_extra,
        **rules.model_dump(exclude_none=True),
    )
    context.project.mailbox.open(Roundtable(task_id), opened, *start.open_seats(opened))
    agents = [a.model_dump(include={"id", "binding_slot"}, exclude_none=True) for a in preset_config.agents]
    return {"ok": True, "card_url": context.page.url(task_id), "agents": agents}


async def moa_start_debate(context: ToolContext, task_id: str, reference_results: Any) -> Json:
    """Start a roundtable. reference_results, any JSON value, is what its seats argue over."""
    reference = start.storable(reference_results, "reference_results")
    _change(context, task_id, lambda table: table.start(reference))
    return {"ok": True}


async def moa_board_write(
    context: ToolContext,
    key: str,
    value: Annotated[str, BeforeValidator(as_json_text)],
    scope: str,
    tags: Sequence[str] = (),
    author: str = "anonymous",
) -> Json:
    """Put a note of up to 96 KB on a roundtable's board. scope is "task:<id>". The last write wins."""
    noted = Noted(key=key, value=value, author=author, tags=tuple(tags))
    table = _change(context, _task_of(scope), lambda table: table.note(noted))
    return {"ok": True, "ts": entry(table.board[0])["ts"]}


async def moa_board_read(
    context: ToolContext, scope: str, key: str | None = None, tag: str | None = None, limit: Count = 100
) -> list[Json]:
    """The notes on a roundtable's board, newest first. scope is "task:<id>"."""
    board = _table(context.project.mailbox.look(_task_of(scope))).board
    return [entry(n) for n in board if key in (None, n.key) and tag in (None, *n.tags)][:limit]


class _Replies(SeatReplies):
    def to_wait(self, waited: Waited, since: int, page: int) -> Json:
        table = _table(waited.debate)
        if table.adjourned:
            return {"status": "closed"}
        reply = super().to_wait(waited, since, page)
        return reply | {"transcript": table.lines(since)} if table.closed else reply

    def progress(self, debate: Debate) -> Json:
        return {}

    def prompt(self, waited: Waited, due: Due, since: int, page: int) -> Json:
        table = _table(waited.debate)
        so_far = {"reference_results": table.reference, "transcript": table.lines(since)}
        return {"prompt": render("roundtable/prompt.md", table=table, due=due), "full_context": so_far}

    def plain_turn(self, content: str, signoff: bool) -> Json:
        return {"content": content, "signoff": signoff}

    def to_submit(self, said: Said) -> Json:
        is_early = said.accepted and _table(said.receipt.debate).is_unanimous
        return super().to_submit(said) | ({"early": True, "reason": UNANIMOUS} if is_early else {})

    async def complete(self, context: ToolContext, id: str) -> Json:
        table = _change(context, id, Roundtable.adjourn)
        context.project.mailbox.write_record(table)
        return {"ok": True, "archive": str(context.project.root / table.record)}


def _change(context: ToolContext, id: str, decide: Callable[[Roundtable], Sequence[Event]]) -> Roundtable:
    return _table(context.project.mailbox.change(id, lambda debate: decide(_table(debate))))


def _table(debate: Debate) -> Roundtable:
    if not isinstance(debate, Roundtable):
        raise InputError(f"{debate.id} is a {debate.format}. This tool is for a roundtable, from moa_init.")
    return debate


def _task_of(scope: str) -> str:
    if not scope.startswith("task:"):
        raise InputError(f'There is no scope {scope[:100]!r}. A board belongs to a debate: give "task:<id>".')
    return scope.removeprefix("task:")


REPLIES = _Replies()
TOOLS = (
    Tool(moa_init, ADDS, "ignore"),
    Tool(moa_start_debate, ADDS, "ignore"),
    Tool(moa_board_write, ADDS, "ignore"),
    Tool(moa_board_read, READS, "ignore"),
)
