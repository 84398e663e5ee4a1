"""Requests to a provider, through pydantic-ai: a whole reply, or an `AgentError` that says whether to retry.

Each SDK is slow to import, so only the chosen one is.
"""

import os
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from traceback import format_exception
from typing import Any, assert_never, cast
from urllib.parse import parse_qsl, urlsplit

from httpx2 import AsyncClient, Request
from pydantic_ai import exceptions
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from rebut.agents.base import Busy, NotLoggedIn, redacted
from rebut.agents.programs import is_quota_error
from rebut.agents.providers import BEARER_TOKEN, Endpoint
from rebut.config import EFFORTS
from rebut.core.events import Usage
from rebut.errors import AgentError, InputError

# The runner enforces the turn's own limit. The SDKs' ten minutes would end a slow local model first.
TIMEOUT_SECONDS = 3600

# pydantic-ai would cut `<think>` tags even out of a turn's strings. `core/answers.py` removes the reasoning.
_WHOLE_TEXT = ModelProfile(thinking_tags=("\0<", "\0>"))
_ANY_MODEL = ("chat", "ollama", "azure")
# The SDKs of the clouds raise these before they send anything.
_NO_CREDENTIALS = re.compile("Credential|RefreshError|TokenRetrieval|SSOToken|NoAuthToken")
_NO_TOOLS = ("support tool", "tool choice requires", "tools param requires")


class ToolsRefused(AgentError):
    """The model cannot call tools."""


def efforts(model: Model, endpoint: Endpoint) -> Sequence[str]:
    thinks = model.profile.get("supports_thinking") or model.profile.get("thinking_always_enabled")
    # A server with models under any names decides for itself.
    return EFFORTS if thinks or endpoint.protocol in _ANY_MODEL else ()


async def ask(
    model: Model, endpoint: Endpoint, messages: Sequence[ModelMessage], tools: list[ToolDefinition]
) -> ModelResponse:
    # The user cannot act on a warning that a provider ignores a setting, such as cache marks.
    warnings.simplefilter("ignore", exceptions.UnsupportedSettingWarning)
    settings: dict[str, Any] = {"max_retries": 0, "cache": True, "timeout": TIMEOUT_SECONDS}
    if endpoint.effort:
        # pydantic-ai drops `thinking` for a model that it does not know.
        setting = "openai_reasoning_effort" if endpoint.protocol in _ANY_MODEL else "thinking"
        settings[setting] = endpoint.effort
    try:
        return await model_request(
            model,
            messages,
            model_settings=cast(ModelSettings, settings),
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


def require_complete(response: ModelResponse, endpoint: Endpoint) -> None:
    if response.finish_reason == "content_filter":
        raise AgentError(f"{endpoint.name} declined to answer. Choose another --agent for this subject.")
    if response.finish_reason in ("length", "error") or response.state != "complete":
        raise AgentError(f"The reply of {endpoint.name} was cut off.", retry=True)
    if not (response.tool_calls or (response.text or "").strip()):
        raise AgentError(f"The reply of {endpoint.name} was empty.", retry=True)


def _explained(error: Exception, endpoint: Endpoint) -> AgentError:
    name = endpoint.name
    status = error.status_code if isinstance(error, exceptions.ModelHTTPError) else None
    cause = redacted(f"{status}: {_message(error)}" if status else _message(error), endpoint.key)
    wait = error.retry_after if isinstance(error, exceptions.ModelAPIError) else None
    if isinstance(error, exceptions.ModelQuotaExceededError) or (
        status and is_quota_error(cause) and not wait
    ):
        advice = f"It resets at {_time_after(wait)}." if wait else "Check the account's plan and billing."
        return AgentError(f"{name} has used up its quota ({cause}). {advice}")
    if isinstance(error, exceptions.ModelAuthenticationError) or status in (401, 403):
        return NotLoggedIn(f"{name} refused the key ({cause}). Check {endpoint.key_env}.")
    if any(_NO_CREDENTIALS.search(type(each).__name__) for each in (error, error.__cause__)):
        return NotLoggedIn(f"{name} has no credentials ({cause}). Check {endpoint.key_env}.")
    if isinstance(error, exceptions.ModelContextWindowExceededError):
        return AgentError(f"The brief is too long for {name} ({cause}). Give its slot the model's `context`.")
    if status and any(words in cause for words in _NO_TOOLS):
        return ToolsRefused(f"{name} cannot call tools ({cause}). Choose another model.")
    if isinstance(error, exceptions.ModelConnectionError):
        if "CERTIFICATE_VERIFY_FAILED" in "".join(format_exception(error)):
            return AgentError(
                f"The certificate of {name} is not trusted. If your network inspects traffic, "
                "set SSL_CERT_FILE (for Bedrock, AWS_CA_BUNDLE) to a file that has its certificate."
            )
        address = redacted(endpoint.address, endpoint.key) or "its usual address"
        return AgentError(f"{name} gave no whole reply at {address} ({cause}). Is the server up?", retry=True)
    if isinstance(error, UserError) or (status and 400 <= status < 500 and status not in (408, 409, 429)):
        return AgentError(f"{name} refused the request ({cause}). Check the model's name and your account.")
    asks = f" It asks for a pause of {wait:.0f} s, until {_time_after(wait)}." if wait and wait >= 60 else ""
    if status in (429, 503, 529) or isinstance(
        error, exceptions.ModelRateLimitError | exceptions.ModelOverloadedError
    ):
        return Busy(f"{name} is overloaded or limited ({cause}).{asks}", retry_after=wait)
    return AgentError(f"{name} failed ({cause}).{asks}", retry=True, retry_after=wait)


def _time_after(seconds: float) -> str:
    return f"{datetime.now().astimezone() + timedelta(seconds=min(seconds, 1e9)):%Y-%m-%d %H:%M %Z}"


def _message(error: Exception) -> str:
    """The provider's own sentence, where it sent one."""
    said = getattr(error, "body", None)
    while isinstance(said, dict):
        said = said.get("error") or said.get("message") or said.get("Error") or said.get("Message")
    return str(said or error) or type(error).__name__


def connect(endpoint: Endpoint, http: AsyncClient) -> Model:
    async def add_query(request: Request) -> None:
        request.url = request.url.copy_merge_params(endpoint.query)

    if endpoint.query:
        http.event_hooks["request"].append(add_query)
    try:
        return _model(endpoint, http)
    except UserError as error:
        raise InputError(f"{endpoint.name} cannot be used. {error}") from None


def _model(endpoint: Endpoint, http: AsyncClient) -> Model:
    name, address, key = endpoint.model, endpoint.address, endpoint.key
    options: dict[str, Any] = {"base_url": address, "api_key": key, "http_client": http}
    is_proxy = endpoint.provider == "openai" and _needs_responses(name)
    protocol = "responses" if is_proxy else endpoint.protocol
    match protocol:
        case "anthropic":
            from anthropic import AsyncAnthropic
            from pydantic_ai.models.anthropic import AnthropicModel
            from pydantic_ai.providers.anthropic import AnthropicProvider

            if endpoint.key_env == BEARER_TOKEN:
                options["auth_token"] = options.pop("api_key")
            return AnthropicModel(
                name, provider=AnthropicProvider(anthropic_client=AsyncAnthropic(**options))
            )
        case "google":
            from pydantic_ai.models.google import GoogleModel
            from pydantic_ai.providers.google import GoogleProvider

            return GoogleModel(name, provider=GoogleProvider(**options))
        case "responses":
            from pydantic_ai.models.openai import OpenAIResponsesModel
            from pydantic_ai.providers.openai import OpenAIProvider

            return OpenAIResponsesModel(name, provider=OpenAIProvider(**options))
        case "chat":
            from pydantic_ai.models.openai import OpenAIChatModel
            from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

            server = OpenAICompatibleProvider(endpoint.provider, **options)
            return OpenAIChatModel(name, provider=server, profile=_WHOLE_TEXT)
        case "deepseek":
            from openai import AsyncOpenAI
            from pydantic_ai.models.deepseek import DeepSeekChatModel
            from pydantic_ai.providers.deepseek import DeepSeekProvider

            deepseek = DeepSeekProvider(openai_client=AsyncOpenAI(**options))
            return DeepSeekChatModel(name, provider=deepseek, profile=_WHOLE_TEXT)
        case "ollama":
            from pydantic_ai.models.ollama import OllamaModel
            from pydantic_ai.providers.ollama import OllamaProvider

            return OllamaModel(name, provider=OllamaProvider(**options), profile=_WHOLE_TEXT)
        case "openrouter":
            return _openrouter(name, options)
        case "azure":
            return _azure(endpoint, http)
        case "bedrock":
            return _bedrock(endpoint)
        case "vertex":
            return _vertex(endpoint, http)
        case _:
            assert_never(protocol)


def _needs_responses(model: str) -> bool:
    """Whether the model refuses tools on chat completions while it reasons."""
    from pydantic_ai.providers.openai import OpenAIProvider

    profile = OpenAIProvider.model_profile(model) or {}
    return bool(profile.get("openai_chat_function_tools_require_reasoning_off"))


def _openrouter(name: str, options: dict[str, Any]) -> Model:
    from pydantic_ai.models.openrouter import OpenRouterModel
    from pydantic_ai.providers.openrouter import OpenRouterProvider

    profile: dict[str, Any] = dict(_WHOLE_TEXT)
    if name.startswith("openrouter/"):
        # A router may choose Claude, which caches nothing without marks.
        claude = OpenRouterProvider.model_profile("anthropic/claude") or {}
        profile |= {setting: value for setting, value in claude.items() if "cache" in setting}
    return OpenRouterModel(name, provider=OpenRouterProvider(**options), profile=cast(ModelProfile, profile))


def _azure(endpoint: Endpoint, http: AsyncClient) -> Model:
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.azure import AzureProvider

    address = endpoint.address
    # The v1 API takes no version as a setting.
    version = None if address.endswith("/v1") else dict(parse_qsl(endpoint.query)).get("api-version")
    if not (version or os.environ.get("OPENAI_API_VERSION") or urlsplit(address).path):
        # The one API that needs no version.
        address += "/openai/v1"
    azure = AzureProvider(azure_endpoint=address, api_version=version, api_key=endpoint.key, http_client=http)
    if endpoint.provider.endswith("-responses") or _needs_responses(endpoint.model):
        return OpenAIResponsesModel(endpoint.model, provider=azure)
    return OpenAIChatModel(endpoint.model, provider=azure, profile=_WHOLE_TEXT)


def _bedrock(endpoint: Endpoint) -> Model:
    try:
        from botocore.exceptions import BotoCoreError  # type: ignore[import-untyped]
        from pydantic_ai.models.bedrock import BedrockConverseModel
        from pydantic_ai.providers.bedrock import BedrockProvider
    except ImportError:
        raise InputError(f"{endpoint.name} needs Amazon's SDK. Install rebut as `rebut[bedrock]`.") from None
    options: dict[str, Any] = {
        "api_key": endpoint.key or None,
        "base_url": endpoint.address or None,
        # The SDK reads only AWS_DEFAULT_REGION and the profile.
        "region_name": os.environ.get("AWS_REGION") or None,
    }
    try:
        bedrock = BedrockProvider(aws_read_timeout=TIMEOUT_SECONDS, **options)
    except UserError:
        raise InputError(f"{endpoint.name} needs a region. Set AWS_REGION.") from None
    except (BotoCoreError, ValueError) as error:
        raise InputError(f"{endpoint.name} cannot be used ({error}). Check your AWS settings.") from None
    # The runner retries, and tells the user.
    events = bedrock.client.meta.events
    events.unregister("needs-retry.bedrock-runtime", unique_id="retry-config-bedrock-runtime")
    return BedrockConverseModel(endpoint.model, provider=bedrock)


def _vertex(endpoint: Endpoint, http: AsyncClient) -> Model:
    project = os.environ.get("GOOGLE_CLOUD_PROJECT", "").strip()
    location = os.environ.get("GOOGLE_CLOUD_LOCATION", "").strip() or "global"
    options: dict[str, Any] = {"base_url": endpoint.address or None, "http_client": http}
    is_claude = endpoint.model.startswith("claude")
    if not project and (is_claude or not endpoint.key):
        raise InputError(f"{endpoint.name} needs a project. Set GOOGLE_CLOUD_PROJECT.")
    if is_claude:
        from anthropic import AsyncAnthropicVertex
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        client = AsyncAnthropicVertex(
            project_id=project, region=location, access_token=endpoint.key or None, **options
        )
        return AnthropicModel(endpoint.model, provider=AnthropicProvider(anthropic_client=client))
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google_cloud import GoogleCloudProvider

    options |= {"api_key": endpoint.key} if endpoint.key else {"project": project, "location": location}
    return GoogleModel(endpoint.model, provider=GoogleCloudProvider(**options))
