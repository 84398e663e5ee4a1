"""Filling an open seat from outside."""

import asyncio
from dataclasses import dataclass
from typing import Any, Literal

from rebut.api.project import Project, Root
from rebut.core.answers import Answer
from rebut.core.brief import Brief
from rebut.core.debate import Debate
from rebut.core.events import TurnAccepted
from rebut.core.evidence import Run
from rebut.core.model import within
from rebut.errors import InputError
from rebut.mailbox import Receipt

WAIT_SECONDS = 25.0
"""Below the time that any agent's shell or MCP client allows a call."""


@dataclass(frozen=True)
class Waited:
    status: Literal["your_turn", "timeout", "debate_complete"]
    debate: Debate
    brief: Brief | None = None
    seen: int = 0
    """How many parts of the brief to leave out, since the seat has had them."""
    interrupted: bool = False

    def to_json(self) -> dict[str, Any]:
        if self.brief:
            return {
                "status": self.status,
                **self.brief.to_json(),
                "prompt": self.brief.prompt_after(self.seen),
            }
        if self.debate.closed:
            return {"status": self.status, "outcome": self.debate.closed.outcome}
        stalled = {"interrupted": f"Nothing moves until `rebut continue {self.debate.id}` is run."}
        return {"status": self.status, "retry": True, **(stalled if self.interrupted else {})}


@dataclass(frozen=True)
class Said:
    receipt: Receipt
    seat: str

    @property
    def accepted(self) -> bool:
        return self.receipt.accepted

    @property
    def rejected(self) -> tuple[str, ...]:
        return self.receipt.rejected

    @property
    def runs(self) -> list[Run]:
        """The runs that the turn offered, as the engine found them."""
        return list(within(self.receipt.turn, Run))

    @property
    def tries_left(self) -> int | None:
        debate = self.receipt.debate
        if self.accepted or debate.max_tries is None or not debate.due_from(self.seat):
            return None
        return debate.max_tries - len(debate.refusals(self.seat))

    def to_json(self) -> dict[str, Any]:
        if not self.accepted:
            return {"accepted": False, "rejected": list(self.rejected)}
        runs = [run.model_dump(include={"command", "result", "why"}) for run in self.runs]
        return {"accepted": True, **({"runs": runs} if runs else {})}


def wait(
    id: str, seat: str, *, timeout: float = WAIT_SECONDS, new: bool = False, root: Root = None
) -> Waited:
    """Wait for a seat's turn. With `new`, leave out what the seat's earlier briefs held."""
    with Project(root) as project:
        return asyncio.run(wait_in(project, id, seat, timeout=timeout, new=new))


def say(id: str, seat: str, answer: Answer, *, root: Root = None) -> Said:
    """Submit a seat's turn: a mapping, or text that holds it as JSON."""
    with Project(root) as project:
        return asyncio.run(say_in(project, id, seat, answer))


async def wait_in(project: Project, id: str, seat: str, *, timeout: float, new: bool = False) -> Waited:
    if not timeout >= 0:
        raise InputError(f"--timeout is {timeout}. Give a number of seconds, 0 or more.")
    debate = await project.mailbox.wait(_open_seat(project, id, seat), seat, timeout)
    if due := debate.due_from(seat):
        brief = debate.brief(due)
        return Waited("your_turn", debate, brief, _parts_seen(debate, brief) if new else 0)
    if debate.closed:
        return Waited("debate_complete", debate)
    interrupted = project.find(debate.id).status(project.locks) == "interrupted"
    return Waited("timeout", debate, interrupted=interrupted)


async def say_in(project: Project, id: str, seat: str, answer: Answer) -> Said:
    return Said(await project.mailbox.submit(_open_seat(project, id, seat), seat, answer), seat)


def _open_seat(project: Project, id: str, name: str) -> str:
    debate = project.mailbox.look(project.find(id).id)
    if (seat := debate.seats.get(name)) and not seat.is_open and not debate.closed:
        free = [other.name for other in debate.seats.values() if other.is_open]
        advice = (
            f"Take an open one: {', '.join(free)}." if free else "`rebut continue --agent open` frees it."
        )
        raise InputError(f"An agent ({seat.harness}) fills the seat {name!r}. {advice}")
    return debate.id


def _parts_seen(debate: Debate, brief: Brief) -> int:
    own = [n for n, e in enumerate(debate.events) if isinstance(e, TurnAccepted) and e.seat == brief.seat]
    if not own:
        return 0
    # Other seats may have spoken since that brief was fetched, so go back to when it first was due.
    then = type(debate)(debate.id, debate.events[: own[-1]])
    due = then.due_from(brief.seat)
    while (
        len(then.events) > 1
        and (earlier := type(then)(then.id, then.events[:-1])).due_from(brief.seat) == due
    ):
        then = earlier
    had = tuple(then.briefing(due)) if due else ()
    return len(had) if brief.parts[: len(had)] == had else 0
