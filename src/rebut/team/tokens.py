"""Tokens, what each may do and see, and the page's sessions.

Only digests are stored, and 256 random bits need no salt.
"""

import re
import secrets
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from hashlib import sha256

from rebut.core.debate import Debate
from rebut.errors import InputError
from rebut.team.database import Database

READ, SUBMIT, DECIDE, ANY_SEAT = "read", "submit", "decide", "seat:*"
SESSION_DAYS = 7

_COLUMNS = "name, repositories, scopes, created, revoked"


class Forbidden(InputError):
    pass


@dataclass(frozen=True)
class Token:
    name: str
    repositories: list[str]
    """Names, or globs such as `acme/*`."""
    scopes: list[str]
    created: datetime
    revoked: datetime | None

    def covers(self, repository: str) -> bool:
        return any(fnmatchcase(repository, pattern) for pattern in self.repositories)

    def has(self, scope: str) -> bool:
        """Whoever may submit or decide may also read."""
        implied = {READ: (SUBMIT, DECIDE)}.get(scope, (ANY_SEAT,) if scope.startswith("seat:") else ())
        return not {scope, *implied}.isdisjoint(self.scopes)

    def require(self, scope: str) -> None:
        if not self.has(scope):
            raise Forbidden(f"The token {self.name!r} lacks the scope {scope!r}. Ask for one that has it.")

    def require_repository(self, repository: str) -> None:
        if not self.covers(repository):
            raise Forbidden(
                f"The token {self.name!r} is not for the repository {repository}. "
                "Ask for one that is, or set REBUT_REPOSITORY."
            )

    def may_read(self, debate: Debate) -> bool:
        """A token for a seat reads the debates in which that seat is open."""
        is_seated = (seat.is_open and self.has(f"seat:{name}") for name, seat in debate.seats.items())
        return self.has(READ) or any(is_seated)

    def require_reader(self, debate: Debate) -> None:
        if not self.may_read(debate):
            self.require(READ)

    def require_seat(self, debate: Debate, seat: str) -> None:
        self.require(f"seat:{seat}")
        self.require_reader(debate)
        if seat not in debate.seats:
            raise InputError(f"{debate.id} has no seat {seat!r}. Use one of: {', '.join(debate.seats)}.")
        if not debate.seats[seat].is_open and not debate.closed:
            raise Forbidden(f"An agent fills the seat {seat!r}. Take an open one.")


class Tokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, name: str, repositories: list[str], scopes: list[str]) -> str:
        if not re.fullmatch(r"\w[\w.@+-]{0,99}", name):
            raise InputError(
                f"{name[:100]!r} cannot name a token. Use up to 100 letters, digits and hyphens."
            )
        for scope in scopes:
            if not (re.fullmatch(f"{READ}|{SUBMIT}|{DECIDE}|seat:.+", scope) and scope.isprintable()):
                raise InputError(f"{scope!r} is no scope. Give read, submit, decide or seat:NAME.")
        for pattern in repositories:
            if not re.fullmatch(r"[\w./*-]+", pattern, re.ASCII):
                raise InputError(f"{pattern!r} names no repository. Give one like acme/shop or 'acme/*'.")
        secret = f"rebut_{secrets.token_urlsafe(32)}"
        insert = "INSERT INTO rebut_tokens VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING RETURNING name"
        if not self._database.rows(insert, name, _digest(secret), [r.lower() for r in repositories], scopes):
            raise InputError(f"The name {name!r} is taken, and the log may cite it. Choose another.")
        return secret

    def revoke(self, name: str) -> None:
        update = "UPDATE rebut_tokens SET revoked = coalesce(revoked, now()) WHERE name = %s RETURNING name"
        if not (name.isprintable() and self._database.rows(update, name)):
            raise InputError(f"There is no token {name!r}. See them with `rebut token list`.")

    def all(self) -> list[Token]:
        return [
            Token(*row) for row in self._database.rows(f"SELECT {_COLUMNS} FROM rebut_tokens ORDER BY name")
        ]

    def with_secret(self, secret: str) -> Token | None:
        return self._valid("digest = %s", secret)

    def log_in(self, token: Token) -> str:
        """The secret of a new session."""
        secret = secrets.token_urlsafe(32)
        self._database.rows("DELETE FROM rebut_sessions WHERE expires < now()")
        insert = "INSERT INTO rebut_sessions VALUES (%s, %s, now() + make_interval(days => %s))"
        self._database.rows(f"{insert} ON CONFLICT DO NOTHING", _digest(secret), token.name, SESSION_DAYS)
        return secret

    def of_session(self, secret: str) -> Token | None:
        return self._valid(
            "name = (SELECT token FROM rebut_sessions WHERE digest = %s AND expires > now())", secret
        )

    def log_out(self, secret: str) -> None:
        self._database.rows("DELETE FROM rebut_sessions WHERE digest = %s", _digest(secret))

    def _valid(self, test: str, secret: str) -> Token | None:
        query = f"SELECT {_COLUMNS} FROM rebut_tokens WHERE revoked IS NULL AND {test}"
        return next((Token(*row) for row in self._database.rows(query, _digest(secret))), None)


def _digest(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()
