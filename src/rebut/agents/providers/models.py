"""From an endpoint to pydantic-ai's model for it. Each SDK is slow to import, so only the chosen one is."""

import os
from typing import Any, assert_never, cast
from urllib.parse import urlsplit

from httpx2 import AsyncClient
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model
from pydantic_ai.profiles import ModelProfile

from rebut.agents.providers.http import TIMEOUT_SECONDS
from rebut.agents.providers.providers import BEARER_TOKEN, Endpoint
from rebut.errors import InputError

# pydantic-ai would cut `<think>` tags even out of a turn's strings. `core/answers.py` removes the reasoning.
_WHOLE_TEXT = ModelProfile(thinking_tags=("\0<", "\0>"))


def connect(endpoint: Endpoint, http: AsyncClient) -> Model:
    try:
        return _model(endpoint, http)
    except UserError as error:
        raise InputError(f"{endpoint.name} cannot be used. {error}") from None


def _model(endpoint: Endpoint, http: AsyncClient) -> Model:
    name, address, key = endpoint.model, endpoint.address, endpoint.key
    reach: dict[str, Any] = {"base_url": address, "api_key": key, "http_client": http}
    match endpoint.protocol:
        case "anthropic":
            from anthropic import AsyncAnthropic
            from pydantic_ai.models.anthropic import AnthropicModel
            from pydantic_ai.providers.anthropic import AnthropicProvider

            if endpoint.key_env == BEARER_TOKEN:
                reach["auth_token"] = reach.pop("api_key")
            return AnthropicModel(name, provider=AnthropicProvider(anthropic_client=AsyncAnthropic(**reach)))
        case "google":
            from pydantic_ai.models.google import GoogleModel
            from pydantic_ai.providers.google import GoogleProvider

            return GoogleModel(name, provider=GoogleProvider(**reach))
        case "responses":
            from pydantic_ai.models.openai import OpenAIResponsesModel
            from pydantic_ai.providers.openai import OpenAIProvider

            return OpenAIResponsesModel(name, provider=OpenAIProvider(**reach))
        case "chat":
            from pydantic_ai.models.openai import OpenAIChatModel
            from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

            server = OpenAICompatibleProvider(endpoint.provider, **reach)
            return OpenAIChatModel(name, provider=server, profile=_WHOLE_TEXT)
        case "deepseek":
            from openai import AsyncOpenAI
            from pydantic_ai.models.deepseek import DeepSeekChatModel
            from pydantic_ai.providers.deepseek import DeepSeekProvider

            deepseek = DeepSeekProvider(openai_client=AsyncOpenAI(**reach))
            return DeepSeekChatModel(name, provider=deepseek, profile=_WHOLE_TEXT)
        case "ollama":
            from pydantic_ai.models.ollama import OllamaModel
            from pydantic_ai.providers.ollama import OllamaProvider

            return OllamaModel(name, provider=OllamaProvider(**reach), profile=_WHOLE_TEXT)
        case "openrouter":
            return _openrouter(name, reach)
        case "azure":
            return _azure(endpoint, http)
        case "bedrock":
            return _bedrock(endpoint)
        case "vertex":
            return _vertex(endpoint, http)
        case _:
            assert_never(endpoint.protocol)


def _openrouter(name: str, reach: dict[str, Any]) -> Model:
    from pydantic_ai.models.openrouter import OpenRouterModel
    from pydantic_ai.providers.openrouter import OpenRouterProvider

    profile: dict[str, Any] = dict(_WHOLE_TEXT)
    if name.startswith("openrouter/"):
        # A router may choose Claude, which caches nothing without marks.
        claude = OpenRouterProvider.model_profile("anthropic/claude") or {}
        profile |= {setting: value for setting, value in claude.items() if "cache" in setting}
    return OpenRouterModel(name, provider=OpenRouterProvider(**reach), profile=cast(ModelProfile, profile))


def _azure(endpoint: Endpoint, http: AsyncClient) -> Model:
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.azure import AzureProvider

    address = endpoint.address
    if not os.environ.get("OPENAI_API_VERSION") and not urlsplit(address).path:
        # The one API that needs no version.
        address += "/openai/v1"
    azure = AzureProvider(azure_endpoint=address, api_key=endpoint.key, http_client=http)
    if endpoint.provider.endswith("-responses"):
        return OpenAIResponsesModel(endpoint.model, provider=azure)
    return OpenAIChatModel(endpoint.model, provider=azure, profile=_WHOLE_TEXT)


def _bedrock(endpoint: Endpoint) -> Model:
    try:
        from botocore.exceptions import BotoCoreError  # type: ignore[import-untyped]
        from pydantic_ai.models.bedrock import BedrockConverseModel
        from pydantic_ai.providers.bedrock import BedrockProvider
    except ImportError:
        raise InputError(f"{endpoint.name} needs Amazon's SDK. Install rebut as `rebut[bedrock]`.") from None
    reach: dict[str, Any] = {
        "api_key": endpoint.key or None,
        "base_url": endpoint.address or None,
        # The SDK reads only AWS_DEFAULT_REGION and the profile.
        "region_name": os.environ.get("AWS_REGION") or None,
    }
    try:
        bedrock = BedrockProvider(aws_read_timeout=TIMEOUT_SECONDS, **reach)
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
    reach: dict[str, Any] = {"base_url": endpoint.address or None, "http_client": http}
    is_claude = endpoint.model.startswith("claude")
    if not project and (is_claude or not endpoint.key):
        raise InputError(f"{endpoint.name} needs a project. Set GOOGLE_CLOUD_PROJECT.")
    if is_claude:
        from anthropic import AsyncAnthropicVertex
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        client = AsyncAnthropicVertex(
            project_id=project, region=location, access_token=endpoint.key or None, **reach
        )
        return AnthropicModel(endpoint.model, provider=AnthropicProvider(anthropic_client=client))
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google_cloud import GoogleCloudProvider

    reach |= {"api_key": endpoint.key} if endpoint.key else {"project": project, "location": location}
    return GoogleModel(endpoint.model, provider=GoogleCloudProvider(**reach))
