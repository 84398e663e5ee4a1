"""The names that `import rebut` offers. Each is imported on first use, so a command pays only for its own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rebut.agents.base import Agent as Agent
    from rebut.agents.base import Reply as Reply
    from rebut.core.brief import Brief as Brief
    from rebut.core.events import Usage as Usage
    from rebut.engine.project import debates as debates
    from rebut.engine.project import show as show
    from rebut.engine.result import Result as Result
    from rebut.engine.seats import rehearse as rehearse
    from rebut.engine.seats import say as say
    from rebut.engine.seats import wait as wait
    from rebut.engine.steering import cancel as cancel
    from rebut.engine.steering import delete as delete
    from rebut.engine.steering import resume as resume
    from rebut.engine.steering import verdict as verdict
    from rebut.engine.watcher import Watcher as Watcher
    from rebut.errors import AgentError as AgentError
    from rebut.errors import InputError as InputError
    from rebut.errors import RebutError as RebutError
    from rebut.formats.duel.revising import Revised as Revised
    from rebut.formats.duel.revising import revise as revise
    from rebut.formats.duel.start import duel as duel
    from rebut.formats.duel.start import join as join
    from rebut.formats.pair.fixing.start import fix as fix
    from rebut.formats.pair.start import pair as pair
    from rebut.formats.roundtable.start import roundtable as roundtable
    from rebut.formats.verify.answering import dispute as dispute
    from rebut.formats.verify.answering import waive as waive
    from rebut.formats.verify.post import post as post
    from rebut.formats.verify.rechecking import recheck as recheck
    from rebut.formats.verify.start import estimate as estimate
    from rebut.formats.verify.start import verify as verify

_NAMES = {
    "agents.base": ("Agent", "Reply"),
    "core.brief": ("Brief",),
    "core.events": ("Usage",),
    "engine.project": ("debates", "show"),
    "engine.result": ("Result",),
    "engine.seats": ("rehearse", "say", "wait"),
    "engine.steering": ("cancel", "delete", "resume", "verdict"),
    "engine.watcher": ("Watcher",),
    "errors": ("AgentError", "InputError", "RebutError"),
    "formats.duel.revising": ("Revised", "revise"),
    "formats.duel.start": ("duel", "join"),
    "formats.pair.fixing.start": ("fix",),
    "formats.pair.start": ("pair",),
    "formats.roundtable.start": ("roundtable",),
    "formats.verify.answering": ("dispute", "waive"),
    "formats.verify.post": ("post",),
    "formats.verify.rechecking": ("recheck",),
    "formats.verify.start": ("estimate", "verify"),
}

if not TYPE_CHECKING:
    __all__ = sorted(name for names in _NAMES.values() for name in names)

    def __getattr__(name: str) -> Any:
        for module, names in _NAMES.items():
            if name in names:
                return getattr(import_module(f"rebut.{module}"), name)
        raise AttributeError(f"module 'rebut' has no attribute {name!r}")
