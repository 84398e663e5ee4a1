"""The HTTP API. Every request names a repository, and carries a token that covers it."""

import asyncio
import inspect
import json
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from rebut.core.model import Model, explain
from rebut.engine.result import result_of
from rebut.errors import InputError, RebutError
from rebut.store.codec import summarize
from rebut.store.protocols import RELEASE, Query
from rebut.team import slots, transfer
from rebut.team.access import Access
from rebut.team.admission import Addition, admit
from rebut.team.http import body_of, json_response
from rebut.team.postgres import status
from rebut.team.postgres.backend import PostgresObjects
from rebut.team.postgres.listener import topic_of
from rebut.team.postgres.tokens import DECIDE, READ, SUBMIT, Token, Tokens
from rebut.team.postgres.turns import PendingTurns
from rebut.team.projects import Projects
from rebut.team.remote_server import LONGEST_WAIT, RELEASE_HEADER, RETRY_HEADER, checked_repository

MAX_LISTED = 500
MAX_REQUEST_BYTES = 32_000_000

M = TypeVar("M", bound=Model)
T = TypeVar("T")

_OPEN_PROJECTS = 64


def _object_id(id: str) -> str:
    if not transfer.is_id(id):
        raise ValueError("it is no object's id")
    return id


class _Listing(Model):
    """One of `id`, `prefix` and `query`."""

    id: str | None = None
    prefix: str = ""
    query: dict[str, str] | None = None
    limit: int = Field(MAX_LISTED, ge=0)


class _Position(Model):
    repository: str
    after: int = Field(0, ge=0)
    seat: str | None = None
    wait: float = Field(0, ge=0, le=LONGEST_WAIT)


class _Turn(Model):
    seat: str
    answer: str | dict[str, Any]
    phase: str | None = None
    round: int | None = None
    dry_run: bool = False


class _Ids(Model):
    ids: Annotated[list[Annotated[str, AfterValidator(_object_id)]], Field(max_length=transfer.MAX_IDS)]


class Api:
    def __init__(self, projects: Projects, closing: Callable[[], bool]) -> None:
        self._projects, self._database, self._closing = projects, projects.database, closing
        # Kept open, so that a debate which many follow is replayed once.
        self._project = lru_cache(_OPEN_PROJECTS)(projects.open)

    def routes(self) -> list[Route]:
        return [
            self._route("GET", "/slots", self.slots),
            self._route("POST", "/summaries", self.summaries),
            self._route("GET", "/debates/{id}", self.result),
            self._route("DELETE", "/debates/{id}", self.delete),
            self._route("GET", "/debates/{id}/events", self.events),
            self._route("POST", "/debates/{id}/events", self.add_events),
            self._route("GET", "/debates/{id}/news", self.news),
            self._route("PUT", "/debates/{id}/turns/{key}", self.turn),
            self._route("POST", "/objects", self.add_objects, transfer.MAX_UPLOAD_BYTES),
            self._route("POST", "/objects/sizes", self.object_sizes),
            self._route("POST", "/objects/fetch", self.objects),
        ]

    def token_of(self, request: Request) -> Token:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (token := Tokens(self._database).with_secret(secret.strip())):
            why = "The token is missing, wrong or revoked. Set REBUT_TOKEN to one from `rebut token create`."
            raise HTTPException(401, why, {"WWW-Authenticate": "Bearer"})
        return token

    def slots(self, access: Access, request: Request, body: bytes) -> object:
        if not access.token.has(DECIDE):
            access.require(SUBMIT)
        return slots.offered(self._database) | {"workers": status.live_workers(self._database)}

    def summaries(self, access: Access, request: Request, body: bytes) -> object:
        asked, project = _parsed(_Listing, body), self._project(access.repository)
        limit = min(asked.limit, MAX_LISTED)
        if not f"{asked.id}{asked.prefix}".isprintable():
            found = []
        elif asked.id is not None:
            found = list(filter(None, [project.log.summary(asked.id)]))
        elif asked.query is None:
            found = project.postgres.summaries(asked.prefix, limit)
        elif asked.query.keys() <= Query.__optional_keys__ and asked.query.get("flag", "").isprintable():
            found = project.log.find(limit=limit, **asked.query)
        else:
            raise InputError(f"A query may have only: {', '.join(sorted(Query.__optional_keys__))}.")
        if not access.token.has(READ):
            found = [summary for summary in found if access.may_read(project.mailbox.look(summary.id))]
        return {"summaries": [vars(summary) for summary in found]}

    def result(self, access: Access, request: Request, body: bytes) -> object:
        access.require(READ)
        project = self._project(access.repository)
        debate = project.look(request.path_params["id"])
        shown = result_of(debate, summarize(debate).status(project.locks), project.root)
        return shown.to_json(transcript=True) | {"record": debate.record, "root": None}

    def delete(self, access: Access, request: Request, body: bytes) -> object:
        access.require(DECIDE)
        if (project := self._project(access.repository)).is_logged(id := request.path_params["id"]):
            project.log.delete(id)
        return {}

    def events(self, access: Access, request: Request, body: bytes) -> object:
        asked = _parsed(_Position, dict(request.query_params))
        debate = self._project(access.repository).look(request.path_params["id"])
        return {"events": access.rows(debate, asked.after, asked.seat)}

    def add_events(self, access: Access, request: Request, body: bytes) -> object:
        id, is_retry = request.path_params["id"], RETRY_HEADER in request.headers
        admit(self._projects, access, id, _parsed(Addition, body), is_retry=is_retry)
        return {}

    async def news(self, access: Access, request: Request, body: bytes) -> object:
        """Answers once the debate no longer has `after` events, or after `wait` seconds."""
        asked, id = _parsed(_Position, dict(request.query_params)), request.path_params["id"]

        def has_changed() -> bool:
            if not access.may_read(debate := self._project(access.repository).look(id)):
                access.require(READ)
            return len(debate.events) != asked.after

        return {"changed": await self._when(access, id, has_changed, asked.wait)}

    async def turn(self, access: Access, request: Request, body: bytes) -> object:
        """The receipt; null while a worker is still checking the turn, and then the client asks again."""
        id, key = request.path_params["id"], request.path_params["key"]
        if not (key.isascii() and key.isalnum() and 16 <= len(key) <= 64):
            raise InputError("A turn's key must be 16 to 64 random letters and digits.")

        def submit() -> PendingTurns:
            turn, debate = _parsed(_Turn, body), self._project(access.repository).look(id)
            access.require_seat(debate, turn.seat)
            pending = PendingTurns(self._database, access.repository, debate.id)
            if not status.live_workers(self._database) and not pending.request(key):
                raise RebutError("No worker is running, so the turn cannot be checked. Send it again later.")
            # Fixed now, so that a turn which is checked twice cannot pass for the seat's next one.
            due = debate.due_from(turn.seat)
            brief = {"phase": due.phase, "round": due.round} if due else {"phase": "", "round": 0}
            pending.submit(key, brief | turn.model_dump(exclude_none=True) | {"after": len(debate.events)})
            return pending

        pending = await run_in_threadpool(submit)
        receipt = await self._when(access, id, lambda: pending.receipt(key), LONGEST_WAIT)
        if receipt and "error" in receipt:
            raise RebutError(receipt["error"])
        return receipt

    def add_objects(self, access: Access, request: Request, body: bytes) -> object:
        access.require(SUBMIT)
        objects = transfer.unpack(body)
        if any(len(one.data) > transfer.MAX_FILE_BYTES for one in objects):
            raise HTTPException(413, f"A file may have {transfer.MAX_FILE_BYTES // 10**6} MB at most.")
        PostgresObjects(self._database, access.repository).add(objects)
        return {}

    def object_sizes(self, access: Access, request: Request, body: bytes) -> object:
        access.require(READ)
        return PostgresObjects(self._database, access.repository).sizes(_parsed(_Ids, body).ids)

    def objects(self, access: Access, request: Request, body: bytes) -> object:
        access.require(READ)
        store, ids = PostgresObjects(self._database, access.repository), _parsed(_Ids, body).ids
        if sum(store.sizes(ids).values()) > transfer.MAX_UPLOAD_BYTES:
            raise HTTPException(413, "That is too much for one answer. Ask for fewer objects.")
        return Response(transfer.pack(store.fetch(ids)), media_type="application/octet-stream")

    async def _when(self, access: Access, id: str, look: Callable[[], T], seconds: float) -> T:
        end = time.monotonic() + seconds
        with self._database.listener.watching(topic_of(access.repository, id)) as news:
            while not (found := await run_in_threadpool(look)) and not self._closing():
                try:
                    await asyncio.wait_for(news.wait(), end - time.monotonic())
                except TimeoutError:
                    break
                news.clear()
        return found

    def _route(
        self,
        method: str,
        path: str,
        handler: Callable[[Access, Request, bytes], Any],
        limit: int = MAX_REQUEST_BYTES,
    ) -> Route:
        async def endpoint(request: Request) -> Response:
            access = await run_in_threadpool(self._access, request)
            body = await body_of(request, limit)
            if inspect.iscoroutinefunction(handler):
                answer = await handler(access, request, body)
            else:
                answer = await run_in_threadpool(handler, access, request, body)
            return answer if isinstance(answer, Response) else json_response(answer)

        return Route(f"/api{path}", endpoint, methods=[method])

    def _access(self, request: Request) -> Access:
        # Both sides judge the same events, so they must have the same rules.
        if (theirs := request.headers.get(RELEASE_HEADER, RELEASE)) != RELEASE:
            raise InputError(
                f"The server runs rebut {RELEASE}, and this is {theirs[:20]}. Install rebut=={RELEASE}."
            )
        return Access(self.token_of(request), checked_repository(request.query_params.get("repository", "")))


def _parsed(kind: type[M], data: bytes | dict[str, str]) -> M:
    try:
        return kind.model_validate(json.loads(data) if isinstance(data, bytes) else data)
    except ValidationError as error:
        raise InputError(f"The request is malformed: {explain(error)[0]}.") from None
    except (ValueError, RecursionError):
        raise InputError("The request is not JSON.") from None
