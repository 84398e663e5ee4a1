"""AI agents argue over a document or code; rebut checks their evidence and gives the verdict."""

# ruff: noqa: F403, F405
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rebut.api import *
else:
    # fmt: off
    __all__ = [
        "Agent", "AgentError", "Brief", "InputError", "RebutError", "Reply", "Result", "Revised",
        "Usage", "Watcher", "cancel", "debates", "delete", "diffs", "dispute", "duel", "estimate", "fix",
        "join", "pair", "post", "prune", "recheck", "rehearse", "resume", "revise", "roundtable", "say",
        "show", "status", "undo", "verdict", "verify", "wait", "waive",
    ]
    # fmt: on

    def __getattr__(name: str) -> object:
        """The API is imported on first use, so that `rebut list` and `rebut --help` start fast."""
        if name not in __all__:
            raise AttributeError(f"module 'rebut' has no attribute {name!r}")
        from rebut import api

        return getattr(api, name)
