"""The agents that workers offer. A client knows them by name alone."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from rebut.agents import choosing
from rebut.agents.base import FACTS, Agent
from rebut.config import load
from rebut.core.events import OPEN
from rebut.errors import InputError
from rebut.git.logins import user_file
from rebut.team.postgres import status
from rebut.team.postgres.database import Database

_SETTING = "slots"


class Slots:
    """From the worker's own `rebut.toml` and machine, and never from the code under review."""

    def __init__(self, empty_folder: Path) -> None:
        self._config = load(empty_folder)
        chosen = [value for value in choosing.choose(self._config)[0] if value != OPEN]
        # A command line may hold paths and keys, so it is not its own name.
        self._defaults = [
            f"agent-{place}" if value.partition(":")[0].strip().lower() == "cmd" else value
            for place, value in enumerate(chosen, 1)
        ]
        self._values = dict(zip(self._defaults, chosen, strict=True)) | {
            name: name for name in self._config.slots
        }

    def build(self, name: str) -> Agent:
        value = self._values.get(name)
        if not (agent := value and choosing.build(choosing.bind(value, self._config), self._config)):
            raise InputError(
                f"A worker has no agent in the slot {name!r}. Give all workers the same {user_file().name}."
            )
        return agent

    def announce(self, database: Database, say: Callable[[str], None]) -> list[str]:
        """Get each agent ready, and tell clients what it is. The last worker to start speaks for all."""
        slots: dict[str, dict[str, Any]] = {}
        for name, value in self._values.items():
            with closing(self.build(name)) as agent:
                asyncio.run(agent.prepare(say))
                slots[name] = {fact: getattr(agent, fact) for fact in FACTS}
                slots[name]["instructions"] = choosing.bind(value, self._config).instructions
        status.set_setting(database, _SETTING, {"slots": slots, "defaults": self._defaults})
        return list(slots)


def offered(database: Database) -> dict[str, Any]:
    return {"slots": {}, "defaults": []} | status.setting(database, _SETTING)
