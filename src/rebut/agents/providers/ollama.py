"""The context that an Ollama server really gives a model, which is far less than the model's own."""

from contextlib import suppress

import httpx2

from rebut.agents.providers.http import http_client
from rebut.agents.providers.providers import Endpoint

_LOADING_SECONDS = 300


async def served_context(endpoint: Endpoint) -> int | None:
    """None from an old server, or one that fails: the first turn then reports the failure."""
    root = endpoint.address.removesuffix("/v1")
    names = (endpoint.model.lower(), f"{endpoint.model.lower()}:latest")
    async with http_client() as http:
        http.headers["Authorization"] = f"Bearer {endpoint.key}"
        with suppress(httpx2.HTTPError, ValueError, LookupError, TypeError, AttributeError):
            # Only loaded models are listed. With no prompt, this loads the model and generates nothing.
            await http.post(f"{root}/api/generate", json={"model": endpoint.model}, timeout=_LOADING_SECONDS)
            for model in (await http.get(f"{root}/api/ps", timeout=10)).json()["models"]:
                if model["name"].lower() in names and model["context_length"] > 0:
                    return int(model["context_length"])
    return None
