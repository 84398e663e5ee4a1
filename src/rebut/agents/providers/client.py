"""One request to a provider: a whole reply, or an `AgentError` that says whether to try again."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import assert_never

from pydantic_ai import exceptions as faults
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from rebut.agents.providers.providers import Endpoint
from rebut.agents.redaction import redacted
from rebut.core.events import Usage
from rebut.errors import AgentError

# The runner enforces the turn's own limit. The SDKs' ten minutes would end a slow local model first.
_TIMEOUT_SECONDS = 3600
_NO_TOOLS = ("support tool", "tool choice requires", "tools param requires")


class ToolsRefused(AgentError):
    """The model cannot call tools."""


def connect(endpoint: Endpoint) -> Model:
    """Each SDK is slow to import, so only the chosen one is."""
    name, address, key = endpoint.model, endpoint.address, endpoint.key
    match endpoint.protocol:
        case "anthropic":
            from pydantic_ai.models.anthropic import AnthropicModel
            from pydantic_ai.providers.anthropic import AnthropicProvider

            return AnthropicModel(name, provider=AnthropicProvider(base_url=address, api_key=key))
        case "google":
            from pydantic_ai.models.google import GoogleModel
            from pydantic_ai.providers.google import GoogleProvider

            return GoogleModel(name, provider=GoogleProvider(base_url=address, api_key=key))
        case "responses" | "chat":
            from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
            from pydantic_ai.providers.openai import OpenAIProvider
            from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

            if endpoint.protocol == "responses":
                return OpenAIResponsesModel(name, provider=OpenAIProvider(base_url=address, api_key=key))
            server = OpenAICompatibleProvider(endpoint.provider, base_url=address, api_key=key)
            return OpenAIChatModel(name, provider=server)
        case "deepseek":
            from openai import AsyncOpenAI
            from pydantic_ai.models.deepseek import DeepSeekChatModel
            from pydantic_ai.providers.deepseek import DeepSeekProvider

            client = AsyncOpenAI(base_url=address, api_key=key)
            return DeepSeekChatModel(name, provider=DeepSeekProvider(openai_client=client))
        case "ollama":
            from pydantic_ai.models.ollama import OllamaModel
            from pydantic_ai.providers.ollama import OllamaProvider

            return OllamaModel(name, provider=OllamaProvider(base_url=address, api_key=key))
        case "openrouter":
            from pydantic_ai.models.openrouter import OpenRouterModel
            from pydantic_ai.providers.openrouter import OpenRouterProvider

            return OpenRouterModel(name, provider=OpenRouterProvider(base_url=address, api_key=key))
        case _:
            assert_never(endpoint.protocol)


async def ask(
    model: Model, endpoint: Endpoint, messages: Sequence[ModelMessage], tools: list[ToolDefinition]
) -> ModelResponse:
    # The user cannot act on a warning that a provider ignores a setting, such as cache marks.
    warnings.simplefilter("ignore", faults.UnsupportedSettingWarning)
    try:
        return await model_request(
            model,
            messages,
            model_settings=ModelSettings(max_retries=0, cache=True, timeout=_TIMEOUT_SECONDS),
            model_request_parameters=ModelRequestParameters(function_tools=tools),
        )
    except Exception as error:
        # A server that only claims to be compatible can make an SDK raise anything.
        raise _explained(error, endpoint) from None


def usage_of(response: ModelResponse) -> Usage:
    used = response.usage
    cost = used.cost
    if cost is None:
        with suppress(LookupError, ValueError):
            cost = response.cost().total_price
    return Usage(
        calls=1,
        input_tokens=used.input_tokens,
        cached_tokens=used.cache_read_tokens,
        output_tokens=used.output_tokens,
        cost=None if cost is None else float(cost),
    )


def require_whole(response: ModelResponse, endpoint: Endpoint) -> None:
    if response.finish_reason == "content_filter":
        raise AgentError(f"{endpoint.name} declined to answer. Choose another --agent for this subject.")
    if response.finish_reason in ("length", "error") or response.state != "complete":
        raise AgentError(f"The reply of {endpoint.name} was cut off.", retry=True)
    if not (response.tool_calls or (response.text or "").strip()):
        raise AgentError(f"The reply of {endpoint.name} was empty.", retry=True)


def _explained(error: Exception, endpoint: Endpoint) -> AgentError:
    name = endpoint.name
    status = error.status_code if isinstance(error, faults.ModelHTTPError) else None
    cause = redacted(f"{status}: {_words(error)}" if status else _words(error), endpoint.key)
    if isinstance(error, faults.ModelAuthenticationError) or status in (401, 403):
        return AgentError(f"{name} refused the key ({cause}). Check {endpoint.key_env}.")
    if isinstance(error, faults.ModelContextWindowExceededError):
        return AgentError(f"The brief is too long for {name} ({cause}). Give its slot the model's `context`.")
    if status and any(words in cause for words in _NO_TOOLS):
        return ToolsRefused(f"{name} cannot call tools ({cause}). Choose another model.")
    if isinstance(error, faults.ModelConnectionError):
        address = redacted(endpoint.address, endpoint.key)
        return AgentError(f"{name} gave no whole reply at {address} ({cause}). Is the server up?", retry=True)
    if isinstance(error, faults.UserError) or (
        status and 400 <= status < 500 and status not in (408, 409, 429)
    ):
        return AgentError(f"{name} refused the request ({cause}). Check the model's name and your account.")
    wait = error.retry_after if isinstance(error, faults.ModelAPIError) else None
    asks = f" It asks for a pause of {wait:.0f} s." if wait and wait >= 60 else ""
    return AgentError(f"{name} failed ({cause}).{asks}", retry=True, retry_after=wait)


def _words(error: Exception) -> str:
    """The provider's own sentence, where it sent one."""
    said = getattr(error, "body", None)
    while isinstance(said, dict):
        said = said.get("error") or said.get("message")
    return str(said or error) or type(error).__name__
