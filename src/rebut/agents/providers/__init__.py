"""`PROVIDER:MODEL`: a model API, for which rebut supplies the tools. Here are the addresses and the keys."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from rebut.errors import InputError

if TYPE_CHECKING:
    from rebut.agents.base import Agent, Binding

_Chat = Literal["chat", "deepseek", "ollama", "openrouter"]
"""Variants of chat completions, whose differences pydantic-ai handles."""
Protocol = Literal["anthropic", "google", "responses", "azure", "bedrock", "vertex", _Chat]

UNKNOWN_SERVER_CONTEXT = 32_000
BEARER_TOKEN = "ANTHROPIC_AUTH_TOKEN"
"""What gateways to Anthropic take in place of a key."""
# The SDKs insist on a key, and a server of one's own often wants none.
_NO_KEY = "none"


@dataclass(frozen=True)
class Provider:
    protocol: Protocol
    address: str
    key_env: tuple[str, ...]
    address_env: str = ""
    context: int = 128_000
    """In tokens: what nearly all of its models have."""
    login: str = ""
    """For a cloud whose SDK finds its own address and credentials: what the user must check."""


_OPENAI = Provider("responses", "https://api.openai.com/v1", ("OPENAI_API_KEY",), "OPENAI_BASE_URL")
_AZURE = Provider("azure", "", ("AZURE_OPENAI_API_KEY",), "AZURE_OPENAI_ENDPOINT")

PROVIDERS: Mapping[str, Provider] = {
    "anthropic": Provider(
        "anthropic",
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY", BEARER_TOKEN),
        "ANTHROPIC_BASE_URL",
        200_000,
    ),
    "openai": _OPENAI,
    "openai-responses": _OPENAI,
    "google": Provider(
        "google",
        "https://generativelanguage.googleapis.com",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
        200_000,
    ),
    "openrouter": Provider(
        "openrouter", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), "OPENROUTER_BASE_URL"
    ),
    "ollama": Provider("ollama", "http://localhost:11434", ("OLLAMA_API_KEY",), "OLLAMA_BASE_URL", 4_096),
    "azure": _AZURE,
    "azure-responses": _AZURE,
    "bedrock": Provider(
        "bedrock",
        "",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        login="your AWS credentials, and their access to the model",
    ),
    "vertex": Provider(
        "vertex", "", (), "GOOGLE_VERTEX_BASE_URL", 200_000, login="`gcloud auth application-default login`"
    ),
    "cerebras": Provider("chat", "https://api.cerebras.ai/v1", ("CEREBRAS_API_KEY",), context=64_000),
    "deepseek": Provider("deepseek", "https://api.deepseek.com", ("DEEPSEEK_API_KEY",)),
    "fireworks": Provider("chat", "https://api.fireworks.ai/inference/v1", ("FIREWORKS_API_KEY",)),
    "groq": Provider("chat", "https://api.groq.com/openai/v1", ("GROQ_API_KEY",)),
    "mistral": Provider("chat", "https://api.mistral.ai/v1", ("MISTRAL_API_KEY",)),
    "together": Provider("chat", "https://api.together.xyz/v1", ("TOGETHER_API_KEY",)),
    "xai": Provider("chat", "https://api.x.ai/v1", ("XAI_API_KEY",)),
}

USUAL_MODELS = {
    "anthropic": "claude-sonnet-5-5",
    "openai": "gpt-6.2-sol",
    "google": "gemini-3.8-flash",
    "openrouter": "openrouter/auto",
}
"""The model to use for a user who has set a provider's key and named no agent."""


@dataclass(frozen=True)
class Endpoint:
    provider: str
    model: str
    protocol: Protocol
    address: str
    context: int
    key_env: str
    key: str = field(repr=False)
    """Empty where the SDK finds its own credentials."""
    effort: str | None = None
    query: str = field(default="", repr=False)
    """What followed the address's `?`. It goes with every request."""

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"


def build(binding: "Binding") -> "Agent":
    endpoint = _endpoint(binding)
    # Only now, since pydantic-ai takes over a second to import.
    from rebut.agents.providers.agent import ApiAgent

    return ApiAgent(endpoint, binding)


def _endpoint(binding: "Binding") -> Endpoint:
    name, model = binding.kind, binding.argument.strip()
    if not model:
        example = USUAL_MODELS.get(name, "MODEL")
        raise InputError(f"{binding.value} names no model. Write it as {name}:{example}.")
    provider = PROVIDERS[name]
    address, query = _address(binding, provider)
    if name == "openai" and address != provider.address:
        # Other servers mostly speak chat completions only, and often serve a small model.
        provider = Provider("chat", "", provider.key_env, context=UNKNOWN_SERVER_CONTEXT)
    key_env, key = _key(binding, provider)
    context = binding.context or provider.context
    return Endpoint(
        name, model, provider.protocol, address, context, key_env, key, binding.reasoning_effort, query
    )


def _address(binding: "Binding", provider: Provider) -> tuple[str, str]:
    address = (binding.base_url or os.environ.get(provider.address_env) or provider.address).strip()
    if not address and provider.login:
        return "", ""
    if not address:
        raise InputError(f"{binding.value} needs an address. Set {provider.address_env}.")
    try:
        parts = urlsplit(address)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        source = f"The `base_url` of {binding.value}" if binding.base_url else provider.address_env
        raise InputError(
            f"{source} is not an address. Write it as http://HOST:PORT/PATH or https://HOST/PATH."
        )
    address = address.partition("?")[0].rstrip("/")
    is_bare_ollama = provider.protocol == "ollama" and not parts.path.strip("/")
    return address + "/v1" * is_bare_ollama, parts.query


def _key(binding: "Binding", provider: Provider) -> tuple[str, str]:
    if binding.base_url and not binding.api_key_env:
        # The provider's own key must not be sent to another server.
        return "the slot's `api_key_env`", _NO_KEY
    names = (binding.api_key_env,) if binding.api_key_env else provider.key_env
    for name in names:
        if key := os.environ.get(name, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise InputError(f"{name} holds characters that no key has. Set it again.")
            return name, key
    if provider.login and not binding.api_key_env:
        return provider.login, ""
    own_server = provider.protocol == "ollama" or (provider.protocol == "chat" and not provider.address)
    if binding.api_key_env or not own_server:
        raise InputError(f"{binding.value} needs a key. Set {names[0]}, or choose another --agent.")
    return names[0], _NO_KEY
