"""Open, wait, submit. A turn is checked here, and is in the log before it is acknowledged."""

import asyncio
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from rebut.checks.change import Change
from rebut.checks.citations import Citations
from rebut.checks.runs import RunChecker
from rebut.checks.turns import with_runs
from rebut.config import RunSettings
from rebut.core.answers import Answer, Refusal, digest, parse
from rebut.core.debate import Debate
from rebut.core.events import Event, Forfeited, Turn, TurnAccepted, TurnRefused
from rebut.core.evidence import Run
from rebut.core.model import within
from rebut.core.steps import Due
from rebut.engine.journal import D, Journal, now
from rebut.engine.records import write_record
from rebut.engine.watcher import Watcher
from rebut.errors import InputError
from rebut.files import STATE_FOLDER
from rebut.git.frozen import Trees
from rebut.sandbox import Sandbox, find_sandbox

# The wall clock can jump, and a timer would not notice.
_LONGEST_SLEEP = 5.0


@dataclass(frozen=True)
class Receipt:
    debate: Debate
    """As it stands afterwards."""
    turn: TurnAccepted[Turn] | None = None
    rejected: tuple[str, ...] = ()
    out_of_turn: bool = False
    """The turn was not even read, since the seat was not due to take it."""
    repeated: bool = False
    """The seat's last accepted turn was sent again, and nothing changed."""

    @property
    def accepted(self) -> bool:
        return self.turn is not None


class Mailbox:
    def __init__(self, trees: Trees, journal: Journal, settings: Callable[[Debate], RunSettings]) -> None:
        self.trees, self.root, self._settings = trees, trees.root, settings
        self._journal = journal
        self.watcher = Watcher()
        self._sandboxes: dict[tuple[bool, str], asyncio.Task[Sandbox]] = {}

    def open(self, empty: D, *events: Event) -> D:
        return self._journal.begin(empty, events)

    def change(self, id: str, decide: Callable[[Debate], Sequence[Event]]) -> Debate:
        """Add the events that `decide` gives for the latest state. It may be asked more than once."""
        return self._journal.change(id, decide)

    def add(self, id: str, *events: Event) -> Debate:
        return self.change(id, lambda _: events)

    def look(self, id: str) -> Debate:
        """The debate as it stands. Whoever looks applies a deadline that has passed."""
        return self.change(id, _lapse_if_late)

    def write_record(self, debate: Debate) -> None:
        write_record(self.root, self._journal, debate)

    async def until(self, id: str, ready: Callable[[Debate], object], timeout: float | None = None) -> Debate:
        """The debate as soon as it is `ready`, or as it stands after `timeout` seconds."""
        end = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not ready(debate := self.look(id)) and (left := end - time.monotonic()) > 0:
            if deadline := debate.deadline:
                left = min(left, (deadline - now()).total_seconds())
            await self._journal.notifier.wait(id, min(left, _LONGEST_SLEEP))
        await self._journal.written()
        return debate

    async def wait(
        self, id: str, seat: str, timeout: float | None = None, *, or_interrupted: bool = False
    ) -> Debate:
        """The debate once the seat is due or the debate has ended."""

        def ready(debate: Debate) -> object:
            _require_seat(debate, seat)
            return debate.closed or debate.due_from(seat) or (or_interrupted and debate.interruption)

        return await self.until(id, ready, timeout)

    async def submit(self, id: str, seat: str, answer: Answer, *, answering: Due | None = None) -> Receipt:
        """`answering` names the turn that the answer was written for, in case the debate has moved on."""
        debate = self.look(id)
        _require_seat(debate, seat)
        due, sent = debate.due_from(seat), digest(answer)
        if due is None or answering not in (None, due):
            return _out_of_turn(debate, seat, sent)
        try:
            turn, frozen = await self._checked(debate, due, answer)
        except Refusal as refusal:
            return await self._refuse(debate, due, sent, refusal.reasons)

        accepted: list[TurnAccepted[Turn]] = []

        def accept(latest: Debate) -> Sequence[Event]:
            accepted.clear()
            if latest.due_from(seat) != due:
                return ()
            number = len(latest.turns) + 1
            accepted.append(
                TurnAccepted(
                    number=number, seat=seat, phase=due.phase, round=due.round, turn=turn, digest=sent
                )
            )
            return (*frozen, *accepted)

        after = await self._journal.change_soon(id, accept)
        return Receipt(after, after.turns[-1]) if accepted else _out_of_turn(after, seat, sent)

    async def rehearse(self, id: str, seat: str, answer: Answer) -> Turn:
        """The turn as `submit` would check it, or its `Refusal`. Nothing is logged."""
        _require_seat(debate := self.look(id), seat)
        if not (due := debate.due_from(seat)):
            raise Refusal(*_out_of_turn(debate, seat, digest(answer)).rejected)
        return (await self._checked(debate, due, answer, is_dry=True))[0]

    async def sandbox(self, debate: Debate) -> Sandbox:
        """Found once, when first needed."""
        key = (debate.unconfined, debate.config_tree or debate.id)
        if key not in self._sandboxes or self._sandboxes[key].cancelled():
            self._sandboxes[key] = asyncio.create_task(self._find_sandbox(debate))
        return await asyncio.shield(self._sandboxes[key])

    def close(self) -> None:
        self._journal.close()
        while self._sandboxes:
            _, search = self._sandboxes.popitem()
            if search.done() and not search.cancelled() and not search.exception():
                search.result().close()

    async def _find_sandbox(self, debate: Debate) -> Sandbox:
        settings = await asyncio.to_thread(self._settings, debate)
        return await find_sandbox(self.root, unconfined=debate.unconfined, settings=settings)

    async def _checked(
        self, debate: Debate, due: Due, answer: Answer, *, is_dry: bool = False
    ) -> tuple[Turn, Sequence[Event]]:
        citations = Citations(self.trees, debate)
        turn = citations.check(parse(answer, debate.phases[due.phase]))
        if violations := [*citations.violations, *debate.violations(due, turn)]:
            raise Refusal(*violations)
        if debate.tree and any(within(turn, Run)):
            change = Change(self.trees, debate.tree, debate.base)
            checker = RunChecker(await self.sandbox(debate), change, debate.guard_runs)
            cache = self.root / STATE_FOLDER / "checked" / digest(f"{debate.id} {due.seat}")
            turn = await with_runs(
                turn, debate, checker, cache, partial(self.watcher.progress, due.seat), keep=is_dry
            )
            if not is_dry:
                shutil.rmtree(cache, ignore_errors=True)
        return turn, citations.frozen

    async def _refuse(self, debate: Debate, due: Due, sent: str, reasons: tuple[str, ...]) -> Receipt:
        # A copy that lost a race to its twin must not cost the seat a try at its next turn.
        if _is_repeat(debate, due.seat, sent) and debate.seats[due.seat].is_open:
            return Receipt(debate, rejected=reasons, repeated=True)

        def refuse(latest: Debate) -> Sequence[Event]:
            if latest.due_from(due.seat) != due:
                return ()
            is_last_try = len(latest.refusals(due.seat)) + 1 == latest.max_tries
            forfeit = [Forfeited(seat=due.seat)] if is_last_try else []
            return (TurnRefused(seat=due.seat, reasons=reasons), *forfeit)

        return Receipt(await self._journal.change_soon(debate.id, refuse), rejected=reasons)


def _lapse_if_late(debate: Debate) -> Sequence[Event]:
    if (deadline := debate.deadline) and deadline <= now():
        return [debate.lapse([due.seat for due in debate.due if debate.seats[due.seat].is_open])]
    return ()


def _require_seat(debate: Debate, seat: str) -> None:
    if seat not in debate.seats:
        raise InputError(f"{debate.id} has no seat {seat!r}. Use one of: {', '.join(debate.seats)}.")


def _is_repeat(debate: Debate, seat: str, sent: str) -> bool:
    return next((said.digest for said in reversed(debate.turns) if said.seat == seat), None) == sent


def _out_of_turn(debate: Debate, seat: str, sent: str) -> Receipt:
    repeated = _is_repeat(debate, seat, sent)
    if debate.closed:
        reason = f"The debate has ended as {debate.closed.outcome}."
    elif due := debate.due_from(seat):
        reason = f"The debate has moved on to {due.phase}, round {due.round}. Wait for that brief."
    else:
        waiting_for = " and ".join(due.seat for due in debate.due) or f"this stage to end: {debate.stage}"
        reason = f"It is not {seat}'s turn. The debate is waiting for {waiting_for}."
    already = "This turn was already accepted. " if repeated else ""
    return Receipt(debate, rejected=(already + reason,), out_of_turn=True, repeated=repeated)
