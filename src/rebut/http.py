"""Every HTTP client is made here, so that all take the same proxies, certificates and time limits."""

import os
import ssl
import time
from collections.abc import Callable, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import TypeVar

import httpx2

from rebut.errors import InputError

REQUEST_SECONDS = 60
"""How long a server may stay silent, unless the caller sets another limit."""

_CONNECT_SECONDS = 30
# httpx reads SSL_CERT_FILE and SSL_CERT_DIR itself. Companies often set only the variables of other tools.
_CA_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_LOOPBACK = ("all://localhost", "all://127.0.0.1", "all://[::1]")

_Client = TypeVar("_Client", httpx2.Client, httpx2.AsyncClient)


def client(*, timeout: float = REQUEST_SECONDS, follow_redirects: bool = False) -> httpx2.Client:
    return _configured(httpx2.Client, timeout, follow_redirects)


def async_client(*, timeout: float = REQUEST_SECONDS, follow_redirects: bool = False) -> httpx2.AsyncClient:
    return _configured(httpx2.AsyncClient, timeout, follow_redirects)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that `Retry-After` asks for, as a number or a date. None if it is absent or malformed."""
    value = httpx2.Headers(headers).get("retry-after", "").strip()
    if value.isdecimal():
        return float(value)
    try:
        date = parsedate_tz(value)
        return max(0.0, mktime_tz(date) - time.time()) if date else None
    except (ValueError, OverflowError):
        return None


def _configured(make: Callable[..., _Client], timeout: float, follow_redirects: bool) -> _Client:
    try:
        return make(
            verify=_ssl_context(),
            timeout=httpx2.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
            follow_redirects=follow_redirects,
            # A mount with no transport bypasses the proxy.
            mounts=dict.fromkeys(_LOOPBACK),
        )
    except (ValueError, httpx2.InvalidURL):
        # The library's own message would show the proxy's password.
        names = ", ".join(name for name in os.environ if name.lower().endswith("_proxy"))
        raise InputError(
            f"The proxy settings cannot be used ({names}). "
            "Write a proxy as http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT."
        ) from None


def _ssl_context() -> ssl.SSLContext:
    variable = "SSL_CERT_FILE"
    try:
        context = httpx2.create_ssl_context()
        for variable in filter(os.environ.get, _CA_BUNDLE_VARIABLES):
            # Other tools ignore a missing file, so the user may not know that the variable is stale.
            if os.path.isfile(os.environ[variable]):  # noqa: PTH113
                context.load_verify_locations(os.environ[variable])
    except OSError as error:
        raise InputError(
            f"{variable} names no file of certificates ({error}). Correct it, or unset it."
        ) from None
    return context
