"""One command's hold on a debate: its agents, its leases and its budget."""

import asyncio
import json
import math
import os
import re
import secrets
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from typing import BinaryIO, Self, TypedDict, cast

from rebut.agents import choosing
from rebut.agents.base import FACTS, Agent
from rebut.config import load
from rebut.core.debate import Debate
from rebut.core.events import Event, Joined, Resumed, Seat
from rebut.engine.budget import Budget
from rebut.engine.project import Project, Root, has_server
from rebut.engine.pruning import keep_small
from rebut.engine.result import Result
from rebut.engine.runner import Runner
from rebut.engine.watcher import Watcher
from rebut.errors import InputError
from rebut.files import STATE_FOLDER
from rebut.sandbox.environment import SEAT_MARK
from rebut.store.protocols import ENGINE

DEFAULT_TURN_TIMEOUT = 900.0
IN_PROCESS = "python"
"""The `agent` of a seat that an `Agent` object filled, which no later command can build again."""


class Options(TypedDict, total=False):
    """What every function that runs a debate takes."""

    root: Root
    """The project's root, where it should not be found from the subject."""
    agents: Sequence[str | Agent]
    """`--agent` values or your own agents. They fill the seats in order and wrap around."""
    turn_timeout: float | None
    max_cost: float | None
    max_tokens: int | None
    no_sandbox: bool
    detach: bool
    """Return at once, and leave the debate to a process of its own."""
    watcher: Watcher


class Launcher:
    def __init__(self, project: Project, options: Options, *, config_tree: str | None = None) -> None:
        if os.environ.get(SEAT_MARK):
            raise InputError("A seat of a debate may not start another one. Answer the brief yourself.")
        for name in ("turn_timeout", "max_cost", "max_tokens"):
            limit = options.get(name)
            if isinstance(limit, int | float) and not (math.isfinite(limit) and 0 < limit <= 1e9):
                raise InputError(f"--{name.replace('_', '-')} is {limit}. Give a number above 0, up to 1e9.")
        self.project = project
        self.options = options
        self.config = load(project.root, config_tree)
        self.watcher = options.get("watcher") or Watcher()
        self.seats: dict[str, Seat] = {}
        self.agents: dict[str, Agent] = {}
        self._budget = Budget(options.get("max_cost"), options.get("max_tokens"))
        self._leases: list[object] = []
        self._stack = ExitStack()
        self._loop = self._stack.enter_context(asyncio.Runner())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def turn_timeout(self) -> float:
        return self.options.get("turn_timeout") or self.config.turn_timeout or DEFAULT_TURN_TIMEOUT

    @property
    def unconfined(self) -> bool:
        return self.options.get("no_sandbox", False)

    def resumed(self, note: str = "") -> Resumed:
        return Resumed(note=note, turn_timeout=self.options.get("turn_timeout"), unconfined=self.unconfined)

    def assign(self, names: Sequence[str], before: Mapping[str, Seat] | None = None) -> None:
        """Give each seat its agent: the user's choice, else the one it had `before`, else rebut's."""
        given = self.options.get("agents") or ()
        values = [given] if isinstance(given, str) else list(given)
        if len(values) > len(names):
            raise InputError(f"There are {len(values)} agents for {len(names)} seats. Name fewer.")
        before = before or {}
        fallbacks: tuple[str, ...] = ()
        if not values and not before.keys() >= set(names):
            values, fallbacks = list(self.default_agents(names)), choosing.fallbacks(self.config)
        for name, value in zip(names, cycle(values or [IN_PROCESS])):
            if name in before and not given:
                self.reassign(before[name])
            else:
                self.fill(Seat(name=name, fallbacks=fallbacks), value)

    def default_agents(self, names: Sequence[str]) -> Sequence[str]:
        chosen, why = choosing.choose(self.config)
        self.watcher.note(f"Agents: {', '.join(chosen[: len(names)])} ({why}). --agent chooses others.")
        return chosen

    def reassign(self, seat: Seat) -> None:
        if seat.agent == IN_PROCESS:
            raise InputError(f"A Python program filled {seat.name}. Name an agent for it with --agent.")
        self.fill(seat, seat.agent)

    def fill(self, seat: Seat, value: str | Agent) -> None:
        if isinstance(value, Agent):
            self.agents[seat.name] = value
            self.seats[seat.name] = seat.model_copy(update={"agent": IN_PROCESS})
            return
        binding = choosing.bind(value, self.config)
        if agent := choosing.build(binding, self.config):
            self.agents[seat.name] = agent
            self._stack.callback(agent.close)
        self.seats[seat.name] = seat.model_copy(
            update={
                "agent": binding.value if agent else binding.kind,
                # A debate keeps the instructions that it began with, whatever its seats have edited since.
                "instructions": seat.instructions or binding.instructions,
            }
        )

    def prepare(self) -> None:
        """Get the agents ready, and learn what they are. A detached process does the slow part itself."""
        for notice in dict.fromkeys(agent.notice for agent in self.agents.values() if agent.notice):
            self.watcher.note(notice)
        for name, agent in self.agents.items():
            if not self.options.get("detach"):
                self._loop.run(agent.prepare(self.watcher.note))
            facts = {fact: getattr(agent, fact) for fact in FACTS}
            known = {fact: value for fact, value in facts.items() if value != getattr(Seat(name=name), fact)}
            self.seats[name] = self.seats[name].model_copy(update=known)

    def shareable(self, tree: str, base: str | None) -> tuple[str, str | None]:
        """The frozen code and its base, as whoever runs the debate may have them."""
        return tree, base

    def joins(self, debate: Debate | None = None) -> list[Event]:
        """The events that seat this launcher's agents, where they are not seated already."""
        seated = {event.seat.name: event.seat for event in debate.every(Joined)} if debate else {}
        return [Joined(seat=seat) for name, seat in self.seats.items() if seated.get(name) != seat]

    def claim(self, id: str, *, whole: bool = True) -> None:
        """Take the leases on this launcher's seats and, if `whole`, on the debate itself."""
        for name in (*([ENGINE] if whole else []), *self.agents):
            lease = self.project.locks.lease(id, name)
            if lease is None:
                raise InputError(
                    f"Another process is already running {f'{name} in ' if name else ''}{id}. "
                    f"Follow it with `rebut show {id}`."
                )
            self._leases.append(self._stack.enter_context(lease))

    def run(self, id: str) -> Result:
        if self.options.get("detach"):
            self._detach(id)
        else:
            self.watcher.begin(self.project.mailbox.look(id), self.project.root)
            self._loop.run(Runner(self.project.mailbox, id, self.agents, self._budget, self.watcher).run())
            keep_small(self.project.root)
        return self.project.result(id)

    def _detach(self, id: str) -> None:
        import subprocess

        if any(self.seats[name].agent == IN_PROCESS for name in self.agents):
            raise InputError("An Agent object cannot be detached from its process. Name the agent instead.")
        budget = {name: self.options.get(name) for name in ("max_cost", "max_tokens")}
        orders = json.dumps({"root": str(self.project.root), "id": id, "seats": [*self.agents], **budget})
        # The child inherits the leases, so the debate is never seen without a runner.
        subprocess.run(
            [sys.executable, "-P", "-m", "rebut.engine.detached", orders],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[cast(BinaryIO, lease).fileno() for lease in self._leases],
            start_new_session=True,
            check=True,
        )


def new_id(format: str) -> str:
    return f"{format}-{secrets.token_hex(4)}"


def checked_id(id: str) -> str:
    """An id that someone chose. It names a folder, so it must never be a path."""
    if not re.fullmatch(r"\w[\w.@+-]*", id) or len(id.encode()) > 200:
        raise InputError(f"{id[:100]!r} cannot be an id. Use up to 200 letters, digits, dots and hyphens.")
    return id


def archive_folder(id: str) -> str:
    elsewhere = os.environ.get("MOAMCP_LOGS_DIR")
    return (
        str(Path(elsewhere, id).absolute()) if elsewhere and not has_server() else f"{STATE_FOLDER}/logs/{id}"
    )
