"""Requests to one server: waiting out its rate limits, and its refusals as errors that name the next step."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from http import HTTPStatus

import gidgethub
import httpx2
from gidgethub.abc import GitHubAPI

from rebut.errors import InputError, RebutError
from rebut.github.address import Address
from rebut.text.quoting import one_line

LONGEST_WAIT_SECONDS = 120

_TRIES = 4
_REQUEST_SECONDS = 60
_USUAL_WAIT_SECONDS = 60
"""What GitHub asks for when a limit comes with no time."""


class Client(GitHubAPI):
    def __init__(self, http: httpx2.AsyncClient, address: Address) -> None:
        super().__init__("rebut", oauth_token=address.token(), base_url=address.rest)
        self.address = address
        self._http = http

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def _request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> tuple[int, Mapping[str, str], bytes]:
        # Here and not in gidgethub's hook, which GraphQL requests do not pass through.
        tries_left = _TRIES
        while True:
            response = await self._http.request(method, url, headers=dict(headers), content=body)
            tries_left -= 1
            if (wait := _wait_for_limit(response)) is None:
                return response.status_code, response.headers, response.content
            if wait > LONGEST_WAIT_SECONDS or not tries_left:
                until = time.strftime("%H:%M %Z", time.localtime(time.time() + wait + 59))
                advice = (
                    "" if self.oauth_token else f" With a token it is higher. {self.address.token_advice}"
                )
                raise RebutError(
                    f"{self.address.host}'s rate limit is reached. Try again at {until}.{advice}"
                )
            await self.sleep(wait)


@asynccontextmanager
async def connect(address: Address) -> AsyncIterator[Client]:
    # A renamed repository answers with redirects.
    async with httpx2.AsyncClient(timeout=_REQUEST_SECONDS, follow_redirects=True) as http:
        try:
            yield Client(http, address)
        except gidgethub.GitHubException as error:
            raise _explained(error, address) from None
        except httpx2.HTTPError as error:
            raise RebutError(
                f"{address.rest} could not be reached ({error or type(error).__name__}). "
                "Check the network and the address, and run this again."
            ) from None


def _wait_for_limit(response: httpx2.Response) -> float | None:
    if response.status_code not in (HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS):
        return None
    after, reset = (response.headers.get(name, "") for name in ("retry-after", "x-ratelimit-reset"))
    if after.isdecimal():
        return float(after)
    if response.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(1.0, float(reset) - time.time())
    is_limit = response.status_code == HTTPStatus.TOO_MANY_REQUESTS or "rate limit" in response.text
    return _USUAL_WAIT_SECONDS if is_limit else None


def _explained(error: gidgethub.GitHubException, address: Address) -> RebutError:
    said = one_line(str(error))[:500].rstrip(".")
    status = getattr(error, "status_code", None)
    if isinstance(error, gidgethub.QueryError):
        status = getattr(HTTPStatus, str(error.response["errors"][0].get("type")), None)
    if status == HTTPStatus.UNAUTHORIZED:
        return InputError(f"{address.host} wants a valid token ({said}). {address.token_advice}")
    if status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
        return InputError(
            f"{address.host} refused the request ({said}). Use a token with access to {address.slug}. "
            "To post, it needs write permission for pull requests, which a fork's workflow never gets."
        )
    return RebutError(f"{address.host} did not take the request ({said}). Run this again later.")
