"""What a worker does with one job."""

import asyncio
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from rebut.agents.base import Reply
from rebut.core.answers import Refusal, digest
from rebut.core.debate import Debate
from rebut.core.events import Event, Interrupted, Resumed, Spent, TurnAccepted, TurnRefused, Usage
from rebut.core.steps import Due
from rebut.engine.runner import Runner
from rebut.engine.watcher import Watcher
from rebut.errors import RebutError
from rebut.sandbox.scratch import erase
from rebut.store.codec import summarize
from rebut.team.budgets import TeamBudget
from rebut.team.postgres.log import TakenOver
from rebut.team.postgres.queue import MOST_TRIES, Job, Queue
from rebut.team.postgres.turns import PendingTurns
from rebut.team.projects import Projects, TeamProject
from rebut.team.slots import Slots
from rebut.team.transfer import LocalObjects

_LOOK_SECONDS = 0.5


class _Paused(Exception):
    """No turn is under way, and this worker is to start none."""


@dataclass
class Work:
    job: Job
    projects: Projects
    queue: Queue
    slots: Slots
    draining: threading.Event
    say: Callable[[str], None]
    lost: threading.Event = field(default_factory=threading.Event)
    """Set once the job is another worker's."""

    def do(self) -> None:
        with suppress(TakenOver):
            if self.job.submission:
                self.pending.answer(self.job, self._receipt())
            else:
                self._run_debate()

    @property
    def pending(self) -> PendingTurns:
        return PendingTurns(self.projects.database, self.job.repository, self.job.debate)

    def _run_debate(self) -> None:
        job, failure = self.job, _given_up(self.job)
        with self.projects.open(job.repository, job=job) as project:
            while project.is_logged(job.debate):
                debate = (
                    project.mailbox.change(job.debate, _stopping(failure))
                    if failure
                    else project.look(job.debate)
                )
                failure = None
                if not summarize(debate).needs_runner:
                    if self.queue.release(job, len(debate.events)):
                        self.say(f"{job.repository} {job.debate}: {_standing(debate)}")
                        return
                elif self.draining.is_set():
                    self.queue.hand_on(job, is_lost=False)
                    return
                else:
                    failure = self._failure_of(partial(self._run_turns, debate))
        self.queue.release(job, 0)

    def _run_turns(self, debate: Debate) -> None:
        with (
            self._prepared(debate) as project,
            ExitStack() as stack,
            asyncio.Runner() as loop,
        ):
            seated = {name: seat.agent for name, seat in debate.seats.items() if not seat.is_open}
            agents = {
                name: stack.enter_context(closing(self.slots.build(slot))) for name, slot in seated.items()
            }
            for agent in agents.values():
                loop.run(agent.prepare(self.say))
            orders = project.postgres.orders(debate.id)
            spent = (
                event.usage for event in debate.events[orders.get("since", 0) :] if isinstance(event, Spent)
            )
            budget = TeamBudget(
                orders.get("max_cost"),
                orders.get("max_tokens"),
                sum(spent, Usage()),
                database=project.database,
            )
            runner = _JobRunner(
                project.mailbox, debate.id, agents, budget, Watcher(), work=self, began=debate
            )
            with suppress(_Paused):
                loop.run(self._unless_lost(runner))

    async def _unless_lost(self, runner: Runner) -> None:
        running = asyncio.create_task(runner.run())
        while not (await asyncio.wait([running], timeout=_LOOK_SECONDS))[0]:
            if self.lost.is_set():
                # The runner ends its agents in order. Closing the loop would cancel every task at once.
                running.cancel()
                await asyncio.gather(running, return_exceptions=True)
                raise TakenOver
        running.result()

    def _receipt(self) -> dict[str, Any]:
        receipt: dict[str, Any] = {}

        def check() -> None:
            with self.projects.open(self.job.repository) as project:
                debate = project.mailbox.look(self.job.debate)
            request = self.pending.request(self.job.submission) or {}
            if self.job.tries and (logged := _logged(debate, request)):
                receipt.update(logged)
                return
            with self._prepared(debate) as project:
                receipt.update(asyncio.run(_checked(project, debate, request)))

        failure = _given_up(self.job) or self._failure_of(check)
        return {"error": failure} if failure else receipt

    def _failure_of(self, work: Callable[[], None]) -> str | None:
        """One debate's fault must stop that debate, with its cause, and not the worker."""
        try:
            work()
        except TakenOver:
            raise
        except RebutError as error:
            return str(error)
        except Exception as error:
            self.say(traceback.format_exc())
            return f"A worker failed with {type(error).__name__}: {error}. Its output has the details."
        return None

    @contextmanager
    def _prepared(self, debate: Debate) -> Iterator[TeamProject]:
        """A project with all the files that the debate needs."""
        with ExitStack() as stack:
            project = stack.enter_context(self.projects.open(self.job.repository, job=self.job))
            for tree in filter(None, (debate.tree, debate.base)):
                project.backend.trees.get(tree)
            if not debate.tree:
                stack.callback(erase, root := self.projects.scratch.new())
                if files := project.postgres.orders(debate.id).get("files"):
                    project.backend.trees.get(files)
                    LocalObjects(project.root).check_out(files, root)
                project = stack.enter_context(
                    self.projects.open(self.job.repository, root=root, job=self.job)
                )
            yield project


@dataclass
class _JobRunner(Runner):
    work: Work = field(kw_only=True)
    began: Debate = field(kw_only=True)

    def _start(self, debate: Debate, jobs: dict[str | None, asyncio.Task[None]]) -> None:
        # A debate that waits for people holds no worker. One that was resumed has new seats and limits.
        is_changed = _seating(debate) != _seating(self.began)
        if not (self.work.draining.is_set() or is_changed or not summarize(debate).needs_runner):
            super()._start(debate, jobs)
        elif not jobs:
            raise _Paused

    async def _take_turn(self, debate: Debate, due: Due) -> None:
        """A call that a lost worker had finished is paid for, so no budget holds it back."""
        kept = await asyncio.to_thread(self.work.pending.reply, due.seat)
        if not kept or kept["attempt"] != _attempt(debate, due):
            await super()._take_turn(debate, due)
            return
        if kept["charges"] == _charges(debate, due):
            self._charge(Spent(seat=due.seat, usage=kept["usage"], model=kept["model"]))
        await self.mailbox.submit(self.id, due.seat, kept["answer"], answering=due)

    async def _hear(self, debate: Debate, due: Due) -> Reply:
        """Checking an answer's runs can take minutes, so it is kept first, for whoever may take over."""
        reply = await super()._hear(debate, due)
        kept = {
            "answer": reply.answer if isinstance(reply.answer, str) else dict(reply.answer),
            "usage": reply.usage.model_dump(),
            "model": reply.model,
            "attempt": _attempt(debate, due),
            "charges": _charges(debate, due),
        }
        await asyncio.to_thread(self.work.pending.keep_reply, self.work.job, due.seat, kept)
        return reply


def _attempt(debate: Debate, due: Due) -> list[object]:
    own = [e for e in debate.events if isinstance(e, TurnAccepted | TurnRefused) and e.seat == due.seat]
    return [due.phase, due.round, len(own), len(debate.every(Resumed))]


def _charges(debate: Debate, due: Due) -> int:
    return sum(spent.seat == due.seat for spent in debate.every(Spent))


async def _checked(project: TeamProject, debate: Debate, request: Mapping[str, Any]) -> dict[str, Any]:
    seat, answer = request["seat"], request["answer"]
    due = debate.due_from(seat)
    if request["dry_run"]:
        try:
            turn = await project.mailbox.rehearse(debate.id, seat, answer)
        except Refusal as refusal:
            return {"rejected": refusal.reasons}
        return {"rejected": [], "phase": request["phase"], "turn": turn.model_dump(mode="json")}
    answering = replace(due or Due(seat, "", 0), phase=request["phase"], round=request["round"])
    receipt = await project.mailbox.submit(debate.id, seat, answer, answering=answering)
    return {
        "number": receipt.turn and receipt.turn.number,
        "rejected": receipt.rejected,
        "out_of_turn": receipt.out_of_turn,
        "repeated": receipt.repeated,
    }


def _logged(debate: Debate, request: Mapping[str, Any]) -> dict[str, Any] | None:
    """The receipt of a turn that a lost worker had already accepted or refused."""
    receipt = {"number": None, "rejected": (), "out_of_turn": False, "repeated": False}
    for event in () if request["dry_run"] else debate.events[request["after"] :]:
        if isinstance(event, TurnAccepted) and (event.seat, event.digest) == (
            request["seat"],
            digest(request["answer"]),
        ):
            return receipt | {"number": event.number}
        if isinstance(event, TurnRefused) and event.seat == request["seat"]:
            return receipt | {"rejected": event.reasons}
    return None


def _stopping(reason: str) -> Callable[[Debate], list[Event]]:
    return lambda debate: [] if debate.closed else [Interrupted(reason=reason)]


def _seating(debate: Debate) -> object:
    return len(debate.every(Resumed)), [(name, seat.agent) for name, seat in debate.seats.items()]


def _given_up(job: Job) -> str | None:
    if job.tries < MOST_TRIES:
        return None
    return (
        f"It was given up: {job.tries} workers in a row died or fell silent while they ran it, and it made "
        "no progress. It may use up a worker's memory or disk; see the workers' output."
    )


def _standing(debate: Debate) -> str:
    if debate.closed:
        return debate.closed.outcome
    return f"interrupted: {debate.interruption.reason}" if debate.interruption else "waiting for an open seat"
