"""The HTTP client under every SDK, so that all take the same proxies and certificates."""

import os
import ssl

import httpx2

from rebut.errors import InputError

# The runner enforces the turn's own limit. The SDKs' ten minutes would end a slow local model first.
TIMEOUT_SECONDS = 3600

# httpx reads SSL_CERT_FILE and SSL_CERT_DIR itself. Companies often set only those of other tools.
_CERTIFICATES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_NEVER_BY_PROXY = ("all://localhost", "all://127.0.0.1", "all://[::1]")


def http_client() -> httpx2.AsyncClient:
    try:
        return httpx2.AsyncClient(
            verify=_trusted(),
            timeout=httpx2.Timeout(TIMEOUT_SECONDS, connect=30),
            mounts=dict.fromkeys(_NEVER_BY_PROXY),
        )
    except (ValueError, httpx2.InvalidURL):
        # The library's own words would show the proxy's password.
        names = ", ".join(name for name in os.environ if name.lower().endswith("_proxy"))
        raise InputError(
            f"The proxy settings cannot be used ({names}). "
            "Write a proxy as http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT."
        ) from None


def _trusted() -> ssl.SSLContext:
    name = "SSL_CERT_FILE"
    try:
        context = httpx2.create_ssl_context()
        for name in filter(os.environ.get, _CERTIFICATES):
            # Other tools pass over a file that is gone, so a stale variable goes unnoticed.
            if os.path.isfile(os.environ[name]):  # noqa: PTH113
                context.load_verify_locations(os.environ[name])
    except OSError as error:
        raise InputError(
            f"{name} names no file of certificates ({error}). Correct it, or unset it."
        ) from None
    return context
