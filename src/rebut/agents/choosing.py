"""From an `--agent` value, or from none, to an agent."""

import os
from dataclasses import replace
from importlib import import_module

from rebut.agents import cmd, harnesses
from rebut.agents.base import Agent, Binding
from rebut.agents.config import Config
from rebut.core.events import OPEN
from rebut.errors import InputError, did_you_mean

_OWN_KINDS = ("cmd", "local", OPEN)
_FAMILIES = {"claude": "anthropic", "codex": "openai", "gemini": "google"}


def choose(config: Config) -> tuple[list[str], str]:
    """The agents for a user who named none, and why."""
    from rebut.agents.api import KEYS

    if config.agents:
        return list(config.agents), "from rebut.toml"
    installed = harnesses.installed()
    if (host := harnesses.host()) in installed:
        return [str(host)], "rebut was started from it"
    keyed = [f"{provider}:{model}" for provider, (key, model) in KEYS.items() if os.environ.get(key)]
    # One of each family: models that were trained apart make fewer of the same mistakes.
    families: dict[str, str] = {}
    for value in (*installed, *keyed):
        kind = value.partition(":")[0]
        families.setdefault(_FAMILIES.get(kind, kind), value)
    if families:
        return list(families.values()), "found on this machine"
    return ["local"], "no other agent or key was found"


def bind(value: str, config: Config, _through: tuple[str, ...] = ()) -> Binding:
    kind, _, argument = (part.strip() for part in value.partition(":"))
    if value in config.slots and value not in (*_OWN_KINDS, *harnesses.NAMES):
        if value in _through:
            raise InputError(f"The slot {value!r} leads back to itself. Bind it to an agent in rebut.toml.")
        slot = config.slots[value]
        bound = bind(slot.agent, config, (*_through, value))
        return replace(
            bound,
            value=value,
            base_url=slot.base_url or bound.base_url,
            api_key_env=slot.api_key_env or bound.api_key_env,
            context=slot.context or bound.context,
            instructions=config.instructions(value) or bound.instructions,
        )
    if kind.lower() == "cmd":
        command = cmd.anchored(argument)
        return Binding(f"cmd:{command}", "cmd", command)
    return Binding(value, kind.lower(), argument)


def build(binding: Binding, config: Config) -> Agent | None:
    """None for an open seat."""
    if binding.kind == OPEN and not binding.argument:
        return None
    agent: Agent = import_module(f"rebut.agents.{_module(binding, config)}").build(binding)
    return agent


def _module(binding: Binding, config: Config) -> str:
    if binding.kind in ("cmd", "local"):
        return binding.kind
    if binding.kind in harnesses.NAMES:
        return "harnesses"
    from rebut.agents.api import is_provider

    if is_provider(binding.kind):
        return "api"
    names = [*harnesses.NAMES, "local", OPEN, *config.slots]
    raise InputError(
        f"There is no agent {binding.value!r}.{did_you_mean(binding.kind, names)} "
        f"Use one of {', '.join(names)}, PROVIDER:MODEL or cmd:PROGRAM."
    )
