"""What the tools of an open seat answer. A format with answers of its own has `REPLIES` in its `tools.py`."""

from rebut.core.brief import Brief
from rebut.core.debate import Debate
from rebut.core.steps import Due
from rebut.engine import seats
from rebut.errors import InputError
from rebut.text.templates import render
from rebut.ui.mcp.context import ToolContext
from rebut.ui.mcp.debates import standing
from rebut.ui.mcp.paging import page_of
from rebut.ui.mcp.tools import Json


class SeatReplies:
    def to_wait(self, waited: seats.Waited, since: int, page: int) -> Json:
        debate = waited.debate
        if debate.closed:
            return {"status": "debate_complete", "outcome": debate.closed.outcome}
        if waited.interrupted:
            why = debate.interruption.reason if debate.interruption else "Its runner is gone."
            return {
                "status": "closed",
                "interrupted": f"{why} Nothing moves until continue_debate is called.",
            }
        if not (due := waited.due):
            return {"status": "timeout", "retry": True, **self.progress(debate)}
        turn = {"status": "your_turn", "speaker_id": due.seat, "round": due.round}
        return turn | self.prompt(waited, due, since, page)

    def progress(self, debate: Debate) -> Json:
        return {"stage": debate.stage}

    def prompt(self, waited: seats.Waited, due: Due, since: int, page: int) -> Json:
        assert waited.brief
        return _paged(waited.brief, waited.seen, page)

    def plain_turn(self, content: str, signoff: bool) -> Json | None:
        """The turn, in a format whose seats send plain text and never offer a run."""
        return None

    def to_submit(self, said: seats.Said) -> Json:
        debate = said.receipt.debate
        if not said.receipt.turn:
            repeated = {"repeated": True} if said.receipt.repeated else {}
            tries = {} if said.tries_left is None else {"tries_left": said.tries_left}
            return {"error": _refusal(said), **said.to_json(), **repeated, **tries}
        accepted = said.to_json() | {"turn": said.receipt.turn.number}
        if debate.closed:
            return accepted | {"debate_complete": True}
        following = {"next_speaker": debate.due[0].seat, "round": debate.due[0].round} if debate.due else {}
        return accepted | following

    async def complete(self, context: ToolContext, id: str) -> Json:
        debate = context.project.mailbox.look(id)
        if not debate.closed:
            raise InputError(f"{id} has not ended ({debate.stage}). Call wait_result, or cancel_debate.")
        return {"ok": True, "archive": str(context.project.root / debate.record)} | await standing(
            context, id
        )


def _paged(brief: Brief, seen: int, page: int) -> Json:
    text, pages = page_of(brief.prompt_after(seen), page)
    return {
        "phase": brief.phase,
        "prompt": render("mcp/brief.md", brief=brief, text=text, page=page, pages=pages),
        **({"page": page, "pages": pages} if pages > 1 else {}),
        **({"schema": brief.schema} if page == pages else {}),
        **({"rejected": brief.rejected} if brief.rejected else {}),
    }


def _refusal(said: seats.Said) -> str:
    debate = said.receipt.debate
    if not said.receipt.out_of_turn:
        return "turn_refused"
    return "not_your_turn" if debate.due or debate.engine_task else "debate_not_active"
