"""The embedded model: fetched on first use, and run in this process."""

from rebut.agents.local.agent import build

__all__ = ["build"]
