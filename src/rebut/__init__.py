"""AI agents argue over a document or code; rebut checks their evidence and gives the verdict.

Every name is imported on first use, so that a command pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rebut.agents.base import Agent as Agent
    from rebut.agents.base import Reply as Reply
    from rebut.api.duel import duel as duel
    from rebut.api.duel import join as join
    from rebut.api.pair import pair as pair
    from rebut.api.project import debates as debates
    from rebut.api.project import show as show
    from rebut.api.result import Result as Result
    from rebut.api.roundtable import roundtable as roundtable
    from rebut.api.seats import rehearse as rehearse
    from rebut.api.seats import say as say
    from rebut.api.seats import wait as wait
    from rebut.api.steering import cancel as cancel
    from rebut.api.steering import delete as delete
    from rebut.api.steering import resume as resume
    from rebut.api.steering import verdict as verdict
    from rebut.api.verify import verify as verify
    from rebut.api.verify import waive as waive
    from rebut.core.brief import Brief as Brief
    from rebut.core.events import Usage as Usage
    from rebut.errors import AgentError as AgentError
    from rebut.errors import InputError as InputError
    from rebut.errors import RebutError as RebutError
    from rebut.watcher import Watcher as Watcher

_HOMES = {
    "agents.base": ("Agent", "Reply"),
    "api.duel": ("duel", "join"),
    "api.pair": ("pair",),
    "api.project": ("debates", "show"),
    "api.result": ("Result",),
    "api.roundtable": ("roundtable",),
    "api.seats": ("rehearse", "say", "wait"),
    "api.steering": ("cancel", "delete", "resume", "verdict"),
    "api.verify": ("verify", "waive"),
    "core.brief": ("Brief",),
    "core.events": ("Usage",),
    "errors": ("AgentError", "InputError", "RebutError"),
    "watcher": ("Watcher",),
}

if not TYPE_CHECKING:
    __all__ = sorted(name for names in _HOMES.values() for name in names)

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
