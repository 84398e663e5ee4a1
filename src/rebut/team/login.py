"""Who is reading the page, and whether a form really came from it."""

import hmac
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request

from rebut.team.http import body_of
from rebut.team.postgres.tokens import Token, Tokens

COOKIE = "rebut_session"

_MAX_FORM_BYTES = 100_000


@dataclass(frozen=True)
class Reader:
    token: Token
    session: str

    @classmethod
    def of(cls, request: Request, tokens: Tokens) -> "Reader":
        session = request.cookies.get(COOKIE, "")
        if token := session and tokens.of_session(session):
            return cls(token, session)
        back = f"{request.url.path}?{request.url.query}" if request.method == "GET" else "/"
        raise HTTPException(
            303, "Log in first.", {"Location": f"/login?{urlencode({'next': back.rstrip('?')})}"}
        )

    @property
    def proof(self) -> str:
        """Goes in each form. Another site can make a browser send the cookie, but cannot work this out."""
        return hmac.new(self.session.encode(), b"form", "sha256").hexdigest()

    def require_own(self, form: dict[str, str]) -> None:
        if not hmac.compare_digest(form.get("proof", "").encode(), self.proof.encode()):
            raise _forged()


async def form_of(request: Request) -> dict[str, str]:
    if site := request.headers.get("sec-fetch-site"):
        is_own = site == "same-origin"
    else:
        is_own = request.headers.get("origin", "").partition("://")[2] == request.headers.get("host")
    if not is_own:
        raise _forged()
    return dict(parse_qsl((await body_of(request, _MAX_FORM_BYTES)).decode(errors="replace")))


def within_site(path: str) -> str:
    """Where to go after the login: never to another site."""
    is_local = path.startswith("/") and not path.startswith("//") and "\\" not in path and path.isprintable()
    return path if is_local else "/"


def _forged() -> HTTPException:
    return HTTPException(403, "This request did not come from rebut's own page, so nothing was done.")
