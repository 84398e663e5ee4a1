"""`PROVIDER:MODEL`: a model API, for which rebut supplies the tools."""

from typing import TYPE_CHECKING

from rebut.agents.providers.providers import PROVIDERS, USUAL_MODELS, find_endpoint

if TYPE_CHECKING:
    from rebut.agents.base import Agent, Binding

__all__ = ["PROVIDERS", "USUAL_MODELS", "build"]


def build(binding: "Binding") -> "Agent":
    # Bad input is refused first: pydantic-ai takes over a second to import.
    endpoint = find_endpoint(binding)
    from rebut.agents.providers.agent import ApiAgent

    return ApiAgent(endpoint, binding)
