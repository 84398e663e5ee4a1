"""A team's server. It runs no agent and no code, and keeps nothing that the database does not have."""

import asyncio
import inspect
import json
import re
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Annotated, TypeVar

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import Field, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from rebut.commands.ledger import ENTRIES, SOURCES
from rebut.core.debate import Debate
from rebut.core.events import Event, TurnAccepted, TurnRefused
from rebut.core.model import Model, explain
from rebut.errors import InputError, RebutError
from rebut.store.codec import encode
from rebut.store.protocols import RELEASE, Query, Row
from rebut.team import status, transfer
from rebut.team.database import Database, DatabaseDown, topic_of
from rebut.team.orders import Key, Post, Submission
from rebut.team.pages import Pages, body_of, page
from rebut.team.projects import Projects, SharedProject
from rebut.team.queue import PendingTurns
from rebut.team.remote import LONGEST_WAIT, RELEASE_HEADER, WITHHELD, checked_repository
from rebut.team.store import MAX_LISTED, PostgresObjects
from rebut.team.tokens import DECIDE, READ, SUBMIT, Forbidden, Token, Tokens
from rebut.web.site import headers

M = TypeVar("M", bound=Model)
T = TypeVar("T")

MAX_REQUEST_BYTES = 32_000_000

_STATUSES = ((Forbidden, 403), (InputError, 400), (status.OverBudget, 429), (DatabaseDown, 503))
_LEAVING_SECONDS = 5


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


class _TurnPath(Model):
    id: str
    key: Key


class _Ids(Model):
    ids: list[Annotated[str, Field(pattern=f"^({transfer.OBJECT_ID})$")]] = Field(max_length=transfer.MAX_IDS)


@dataclass(frozen=True)
class _Call:
    """A request whose token covers its repository."""

    token: Token
    project: SharedProject
    request: Request
    body: bytes

    def debate(self) -> Debate:
        return self.project.look(self.request.path_params["id"])


def serve(database: Database, listener: socket.socket) -> None:
    """Until SIGTERM or Ctrl-C."""
    closing, projects = threading.Event(), Projects(database)

    class Server(uvicorn.Server):
        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            closing.set()
            threading.Thread(target=database.listener.wake, args=[None]).start()
            super().handle_exit(sig, frame)

    routes = [*_Api(projects, closing).routes(), *Pages(projects, closing).routes()]
    config = uvicorn.Config(
        Starlette(routes=routes, exception_handlers=dict.fromkeys((RebutError, HTTPException), _refusal)),
        headers=[*headers().items(), (RELEASE_HEADER, RELEASE)],
        lifespan="off",
        ws="none",
        log_level="warning",
        timeout_graceful_shutdown=_LEAVING_SECONDS,
    )
    Server(config).run([listener])


class _Api:
    def __init__(self, projects: Projects, closing: threading.Event) -> None:
        self._projects, self._database, self._closing = projects, projects.database, closing

    def routes(self) -> list[Route]:
        return [
            Route("/health", self.health),
            Route("/metrics", self.metrics),
            self._route("GET", "/slots", self.slots),
            self._route("GET", "/workers", lambda _: status.live_workers(self._database)),
            self._route("POST", "/commands/{name}", self.command),
            self._route("POST", "/summaries", self.summaries),
            self._route("POST", "/ledger", self.ledger),
            self._route("GET", "/debates/{id}", self.result),
            self._route("GET", "/debates/{id}/events", self.events),
            self._route("GET", "/debates/{id}/news", self.news),
            self._route("PUT", "/debates/{id}/turns/{key}", self.turn),
            self._route("POST", "/objects", self.add_objects, transfer.MAX_UPLOAD_BYTES),
            self._route("POST", "/objects/sizes", self.object_sizes),
            self._route("POST", "/objects/fetch", self.objects),
        ]

    def health(self, request: Request) -> Response:
        return _json({"status": "ok", "release": RELEASE, "workers": status.live_workers(self._database)})

    def metrics(self, request: Request) -> Response:
        (token := self._token(request)).require(READ)
        return Response(
            generate_latest(status.Metrics(self._database, token)), media_type=CONTENT_TYPE_LATEST
        )

    def slots(self, call: _Call) -> object:
        if not call.token.has(DECIDE):
            call.token.require(SUBMIT)
        return status.offer(self._database).model_dump()

    def command(self, call: _Call) -> object:
        name, post = call.request.path_params["name"], _parsed(Post, call.body)
        return self._projects.perform(call.token, call.project.repository, name, post).model_dump()

    def summaries(self, call: _Call) -> object:
        asked, project = _parsed(_Listing, call.body), call.project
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
        if not call.token.has(READ):
            found = [summary for summary in found if call.token.may_read(project.mailbox.look(summary.id))]
        return [vars(summary) for summary in found]

    def ledger(self, call: _Call) -> object:
        """Whoever submits code must learn of the proofs that apply to it."""
        call.token.require(SUBMIT if call.token.has(SUBMIT) else READ)
        if (prefix := _parsed(_Listing, call.body).prefix) == ENTRIES:
            return call.project.ledgers()[0][0]
        if not re.fullmatch(rf"{SOURCES}\w+", prefix):
            raise InputError(f"The prefix must be {ENTRIES}, or {SOURCES} and a digest.")
        return call.project.backend.ledger.read(prefix)

    def result(self, call: _Call) -> object:
        call.token.require(READ)
        debate = call.debate()
        shown = call.project.result(debate.id).to_json(transcript=True)
        return shown | {"record": debate.record, "root": None}

    def events(self, call: _Call) -> object:
        """With a stand-in for each event that a blind phase hides, apart from the seat's own."""
        if not call.project.is_logged(call.request.path_params["id"]):
            return []
        asked, debate = _parsed(_Position, dict(call.request.query_params)), call.debate()
        call.token.require_reader(debate)
        if asked.seat is not None:
            call.token.require_seat(debate, asked.seat)

        def row(place: int, event: Event) -> Row:
            is_own = isinstance(event, TurnAccepted | TurnRefused) and event.seat == asked.seat
            if place in debate.public_events or is_own:
                return encode(event)
            return Row(WITHHELD, event.model_dump_json(include={"at"}))

        return [row(place, event) for place, event in enumerate(debate.events) if place >= asked.after]

    async def news(self, call: _Call) -> object:
        """Answers once the debate no longer has `after` events, or after `wait` seconds."""
        asked = _parsed(_Position, dict(call.request.query_params))

        def has_changed() -> bool:
            call.token.require_reader(debate := call.debate())
            return len(debate.events) != asked.after

        return {"changed": await self._when(call, has_changed, asked.wait)}

    async def turn(self, call: _Call) -> object:
        """The receipt; null while a worker is still checking the turn, and then the client asks again."""
        key, turn = _parsed(_TurnPath, call.request.path_params).key, _parsed(Submission, call.body)

        def submit() -> PendingTurns:
            call.token.require_seat(debate := call.debate(), turn.seat)
            pending = PendingTurns(self._database, call.project.repository, debate.id)
            if not status.live_workers(self._database) and not pending.request(key):
                raise RebutError("No worker is running, so the turn cannot be checked. Send it again later.")
            # Fixed now, so that a turn which is checked twice cannot pass for the seat's next one.
            due = debate.due_from(turn.seat)
            brief = {"phase": due.phase, "round": due.round} if due else {"phase": "", "round": 0}
            pending.submit(key, brief | turn.model_dump(exclude_none=True) | {"after": len(debate.events)})
            return pending

        pending = await run_in_threadpool(submit)
        receipt = await self._when(call, lambda: pending.receipt(key), LONGEST_WAIT)
        if receipt and receipt.get("error"):
            raise RebutError(receipt["error"])
        return receipt

    def add_objects(self, call: _Call) -> object:
        call.token.require(SUBMIT)
        objects = transfer.unpack(call.body)
        if any(len(one.data) > transfer.MAX_FILE_BYTES for one in objects):
            raise HTTPException(413, f"A file may have {transfer.MAX_FILE_BYTES // 10**6} MB at most.")
        transfer.check_upload(objects)
        PostgresObjects(self._database, call.project.repository).add(objects)
        return {}

    def object_sizes(self, call: _Call) -> object:
        call.token.require(READ)
        return PostgresObjects(self._database, call.project.repository).sizes(_parsed(_Ids, call.body).ids)

    def objects(self, call: _Call) -> object:
        call.token.require(READ)
        store, ids = PostgresObjects(self._database, call.project.repository), _parsed(_Ids, call.body).ids
        if sum(store.sizes(ids).values()) > transfer.MAX_UPLOAD_BYTES:
            raise HTTPException(413, "That is too much for one answer. Ask for fewer objects.")
        return Response(transfer.pack(store.fetch(ids)), media_type="application/octet-stream")

    async def _when(self, call: _Call, look: Callable[[], T], seconds: float) -> T:
        end, topic = (
            time.monotonic() + seconds,
            topic_of(call.project.repository, call.request.path_params["id"]),
        )
        with self._database.listener.watching(topic) as news:
            while not (found := await run_in_threadpool(look)) and not self._closing.is_set():
                try:
                    await asyncio.wait_for(news.wait(), end - time.monotonic())
                except TimeoutError:
                    break
                news.clear()
        return found

    def _route(
        self, method: str, path: str, handler: Callable[[_Call], object], limit: int = MAX_REQUEST_BYTES
    ) -> Route:
        async def endpoint(request: Request) -> Response:
            token, project = await run_in_threadpool(self._admit, request)
            answer = await run_in_threadpool(
                handler, _Call(token, project, request, await body_of(request, limit))
            )
            answer = await answer if inspect.isawaitable(answer) else answer
            return answer if isinstance(answer, Response) else _json(answer)

        return Route(f"/api{path}", endpoint, methods=[method])

    def _admit(self, request: Request) -> tuple[Token, SharedProject]:
        # Both sides replay the same events, so they must have the same rules.
        if (theirs := request.headers.get(RELEASE_HEADER, RELEASE)) != RELEASE:
            raise InputError(
                f"The server runs rebut {RELEASE}, and this is {theirs[:20]}. Install rebut=={RELEASE}."
            )
        token = self._token(request)
        token.require_repository(repository := checked_repository(request.query_params.get("repository", "")))
        return token, self._projects.cached(repository)

    def _token(self, request: Request) -> Token:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (token := Tokens(self._database).with_secret(secret.strip())):
            why = "The token is missing, wrong or revoked. Set REBUT_TOKEN to one from `rebut token create`."
            raise HTTPException(401, why, {"WWW-Authenticate": "Bearer"})
        return token


def _parsed(kind: type[M], data: bytes | dict[str, str]) -> M:
    try:
        return kind.model_validate(json.loads(data) if isinstance(data, bytes) else data)
    except ValidationError as error:
        raise InputError(f"The request is malformed: {explain(error)[0]}.") from None
    except (ValueError, RecursionError):
        raise InputError("The request is not JSON.") from None


def _json(value: object, code: int = 200) -> Response:
    # ASCII, since a file's name need not be valid text.
    return Response(json.dumps(value), code, media_type="application/json")


def _refusal(request: Request, error: Exception) -> Response:
    code, message = next((code for kind, code in _STATUSES if isinstance(error, kind)), 500), str(error)
    if isinstance(error, HTTPException):
        code, message = error.status_code, error.detail
    elif isinstance(error, DatabaseDown):
        # Anyone can ask, so the database's address stays out of it.
        message = "The server cannot reach its database. Tell whoever runs it, and try again."
    if request.url.path.startswith(("/api/", "/health", "/metrics")):
        response = _json({"error": message}, code)
    else:
        response = page("Refused", "refusal", code, message=message)
    response.headers.update(getattr(error, "headers", None) or {})
    return response
