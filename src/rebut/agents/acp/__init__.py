"""`acp:PROGRAM ARGS`: any agent that speaks the Agent Client Protocol on its stdin and stdout."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rebut.agents.base import Agent, Binding


def build(binding: "Binding") -> "Agent":
    # The protocol's library is slow to import, and every sandbox needs `places`.
    from rebut.agents.acp.agent import AcpAgent

    return AcpAgent(binding)
