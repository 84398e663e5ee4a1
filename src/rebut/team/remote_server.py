"""Requests to a team's server."""

import json
import os
import re
import time
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from rebut.errors import InputError, RebutError
from rebut.git import GitError, git
from rebut.store.protocols import RELEASE, Conflict

RELEASE_HEADER = "Rebut-Release"
RETRY_HEADER = "Rebut-Retry"
LONGEST_WAIT = 20.0
"""Seconds that the server holds a request open for news."""
PATIENCE = 900.0
"""Seconds without the server before a client gives up. One that has never reached it fails at once."""

_FIRST_PATIENCE = 1.0
_FIRST_TIMEOUT, _TIMEOUT = 10.0, 60.0
_AWAY = (502, 503, 504)


class Server:
    def __init__(self, url: str, token: str, repository: str) -> None:
        self.url, self.repository = url.rstrip("/"), repository
        self._headers = {"Authorization": f"Bearer {token}", RELEASE_HEADER: RELEASE}
        self._opener = build_opener(_NoRedirects)
        self._was_reached = False

    @classmethod
    def from_environment(cls, root: Path) -> "Server":
        url, token = (os.environ.get(name, "").strip() for name in ("REBUT_SERVER", "REBUT_TOKEN"))
        if not re.fullmatch(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?/?", url, re.ASCII | re.IGNORECASE):
            raise InputError(
                "REBUT_SERVER is not an address. Set it like https://rebut.example.com, or unset it."
            )
        if not re.fullmatch(r"[\w-]+", token, re.ASCII):
            raise InputError(
                "REBUT_SERVER is set, but REBUT_TOKEN holds no token. Get one from `rebut token create`."
            )
        return cls(url, token, checked_repository(os.environ.get("REBUT_REPOSITORY") or _name_of(root)))

    def page_url(self, id: str) -> str:
        return f"{self.url}{page_path(self.repository)}?task_id={quote(id)}"

    def ask(self, method: str, path: str, body: object = None, **query: object) -> Any:
        return json.loads(
            self.send(method, path, None if body is None else json.dumps(body).encode(), **query)
        )

    def send(self, method: str, path: str, body: bytes | None = None, **query: object) -> bytes:
        """Tries again while the server is away, so every request must bear arriving twice."""
        given = {name: value for name, value in query.items() if value is not None}
        url = f"{self.url}/api/{quote(path)}?{urlencode({'repository': self.repository, **given})}"
        headers, pause, end = dict(self._headers), 0.1, None
        while True:
            try:
                timeout = _TIMEOUT if self._was_reached else _FIRST_TIMEOUT
                with self._opener.open(
                    Request(url, body, headers, method=method), timeout=timeout
                ) as response:
                    if RELEASE_HEADER not in response.headers:
                        raise self._not_rebut(response.status)
                    answer: bytes = response.read()
                    self._was_reached = True
                    return answer
            except HTTPError as refusal:
                error = self._error(refusal)
                if refusal.code not in _AWAY:
                    raise error from None
            except (OSError, HTTPException) as fault:
                error = RebutError(
                    f"The server {self.url} cannot be reached: {getattr(fault, 'reason', fault)}. "
                    "Check REBUT_SERVER, and try again. Its debates go on without you."
                )
            end = end or time.monotonic() + (PATIENCE if self._was_reached else _FIRST_PATIENCE)
            if time.monotonic() > end or (not self._was_reached and RETRY_HEADER in headers):
                raise error
            time.sleep(pause)
            headers[RETRY_HEADER], pause = "1", min(2 * pause, 2.0)

    def _error(self, refusal: HTTPError) -> Exception:
        try:
            with refusal:
                message = str(json.load(refusal)["error"])
        except (OSError, HTTPException, ValueError, KeyError, TypeError):
            return self._not_rebut(refusal.code)
        if refusal.code == 409:
            return Conflict()
        return (RebutError if refusal.code >= 500 or refusal.code == 429 else InputError)(message)

    def _not_rebut(self, status: int) -> RebutError:
        return RebutError(
            f"{self.url} answered with HTTP {status}, but not as a rebut server does. "
            "Check REBUT_SERVER, and any proxy in front of it."
        )


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: object) -> None:
        """The token would follow."""


def checked_repository(name: str) -> str:
    if len(name) > 200 or not re.fullmatch(r"\w[\w.-]*(/\.?\w[\w.-]*)*", name, re.ASCII):
        raise InputError(
            f"{name[:200]!r} cannot name a repository. Set REBUT_REPOSITORY to one like acme/shop."
        )
    return name.lower()


def page_path(repository: str) -> str:
    return f"/r/{repository.replace('/', '~')}/"


def _name_of(root: Path) -> str:
    """The same in every clone: the path of `origin`, and then of the project within the clone."""
    try:
        origin = git(root, "config", "remote.origin.url").decode(errors="replace").strip()
        inside = git(root, "rev-parse", "--show-prefix").decode(errors="replace").strip()
    except GitError:
        origin, inside = root.name, ""
    if re.match(r"(?!file:)\w+://", origin):
        path = urlsplit(origin).path
    elif over_ssh := re.match(r"(?!file:)[^/]+:(.*)", origin):
        path = over_ssh[1]
    else:
        path = Path(origin.rstrip("/").removesuffix("/.git")).name
    parts = [*path.rstrip("/").removesuffix(".git").split("/"), *inside.split("/")]
    return "/".join(
        filter(None, (re.sub(r"[^\w.-]+", "-", part, flags=re.ASCII).strip("-.") for part in parts))
    )
