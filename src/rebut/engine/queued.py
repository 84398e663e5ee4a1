"""Leaving a debate to a team's workers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import Any

from rebut.agents.base import Agent
from rebut.core.debate import Debate
from rebut.core.events import OPEN, Event, Seat, Unknown
from rebut.engine.launcher import Launcher, Options
from rebut.engine.project import Project
from rebut.engine.result import Result
from rebut.errors import InputError, RebutError
from rebut.git.frozen import Trees
from rebut.team.remote_backend import Team
from rebut.team.remote_log import WITHHELD


def launcher_for(
    project: Project, options: Options, *, config_tree: str | None = None, id: str | None = None
) -> Launcher:
    """For a format that workers can run. With the `id` of a debate, it runs where that debate is kept."""
    if project.team and (id is None or (project.team.holds(id) and project.is_logged(id))):
        return QueuedLauncher(project, project.team, options, config_tree)
    return Launcher(project, options, config_tree=config_tree)


class QueuedLauncher(Launcher):
    """Builds no agent. Each seat gets the name of a slot that the workers offer."""

    def __init__(self, project: Project, team: Team, options: Options, config_tree: str | None) -> None:
        if options.get("no_sandbox"):
            raise InputError("A team's workers always use their sandbox. Leave out --no-sandbox.")
        if config_tree:
            team.trees.get(config_tree)  # Another machine may have opened the debate.
        super().__init__(project, options, config_tree=config_tree)
        self._team = team
        self._has_tree = False

    def default_agents(self, names: Sequence[str]) -> Sequence[str]:
        wanted = self.config.agents
        if wanted and all(self._resolved(value) for value in wanted):
            chosen, why = list(wanted), "from rebut.toml"
        else:
            chosen, why = self._offer["defaults"], "the workers' choice"
        if not chosen:
            raise RebutError(f"No worker has ever joined {self._team.server.url}. Start one: `rebut worker`.")
        self.watcher.note(f"Agents: {', '.join(chosen[: len(names)])} ({why}). --agent chooses others.")
        return chosen

    def fill(self, seat: Seat, value: str | Agent) -> None:
        if isinstance(value, Agent) or not (found := self._resolved(value)):
            given = "An Agent object" if isinstance(value, Agent) else repr(value[:100])
            raise InputError(
                f"{given} is no slot of the team's workers, and a client may name nothing else. "
                f"Use one of: {', '.join([*self._offer['slots'], OPEN])}."
            )
        slot, instructions = found
        facts = self._offer["slots"].get(slot, {})
        instructions = seat.instructions or instructions or facts.get("instructions", "")
        self.seats[seat.name] = seat.model_copy(
            update=facts | {"agent": slot, "fallbacks": (), "instructions": instructions}
        )

    def shareable(self, tree: str, base: str | None) -> tuple[str, str | None]:
        self._has_tree = True
        return self._team.trees.shareable(tree, base), base and self._team.trees.shareable(base)

    def claim(self, id: str, *, whole: bool = True) -> None:
        """The workers hold the leases. This leaves them their orders."""
        orders: dict[str, Any] = {name: self.options.get(name) for name in ("max_cost", "max_tokens")}
        # Without frozen code, seats read the project. Outside git that could be any folder, so none is sent.
        trees = Trees(self.project.root)
        if not self._has_tree and trees.is_repository and not self.project.is_logged(id):
            orders["files"] = self._team.trees.shareable(trees.freeze())
            self._team.trees.put(orders["files"])
        self._team.remote.orders[id] = orders

    def run(self, id: str) -> Result:
        self.watcher.note(f"Team page: {self._team.server.page_url(id)}")
        if not self._offer["workers"]:
            self.watcher.note("No worker is running, so the debate waits for one.")
        if not self.options.get("detach"):
            self._loop.run(self._follow(id))
        return self.project.result(id)

    async def _follow(self, id: str) -> None:
        def is_over(debate: Debate) -> object:
            self.watcher.update(_until_blind(debate))
            return debate.closed or debate.interruption

        self.watcher.begin(_until_blind(self.project.mailbox.look(id)), self.project.root)
        await self.project.mailbox.until(id, is_over)

    @cached_property
    def _offer(self) -> Mapping[str, Any]:
        return dict(self._team.server.ask("GET", "slots"))

    def _resolved(self, value: str) -> tuple[str, str] | None:
        """A workers' slot, with the instructions of any slot of this machine that leads to it."""
        instructions = ""
        for _ in range(len(self.config.slots) + 1):
            if value == OPEN or value in self._offer["slots"]:
                return value, instructions
            if value not in self.config.slots:
                break
            value, instructions = (
                self.config.slots[value].agent,
                instructions or self.config.instructions(value),
            )
        return None


def _until_blind(debate: Debate) -> Debate:
    """A watcher hears of each event once, so it must not be led past one that is still withheld."""

    def is_public(event: Event) -> bool:
        return not (isinstance(event, Unknown) and event.kind == WITHHELD)

    events = tuple(takewhile(is_public, debate.events))
    return debate if len(events) == len(debate.events) else replace(debate, events=events)
