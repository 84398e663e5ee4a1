"""A team's server. It runs no agent and no command, and keeps nothing that the database does not have."""

import socket
import threading
from types import FrameType

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from rebut.errors import InputError, RebutError
from rebut.store.protocols import RELEASE, Conflict
from rebut.team.access import Forbidden
from rebut.team.api import Api
from rebut.team.budgets import OverBudget
from rebut.team.http import json_response
from rebut.team.metrics import Figures
from rebut.team.pages import Pages, page
from rebut.team.postgres import status
from rebut.team.postgres.database import Database, DatabaseDown
from rebut.team.postgres.tokens import READ
from rebut.team.projects import Projects
from rebut.team.remote_server import RELEASE_HEADER
from rebut.web.site import headers

_STATUSES = ((Forbidden, 403), (InputError, 400), (Conflict, 409), (OverBudget, 429), (DatabaseDown, 503))
_LEAVING_SECONDS = 5


def serve(database: Database, listener: socket.socket) -> None:
    """Until SIGTERM or Ctrl-C."""
    closing = threading.Event()

    class Server(uvicorn.Server):
        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            closing.set()
            threading.Thread(target=database.listener.tell, args=[None]).start()
            super().handle_exit(sig, frame)

    config = uvicorn.Config(
        _application(database, closing),
        headers=[*headers().items(), (RELEASE_HEADER, RELEASE)],
        lifespan="off",
        ws="none",
        log_level="warning",
        timeout_graceful_shutdown=_LEAVING_SECONDS,
    )
    Server(config).run([listener])


def _application(database: Database, closing: threading.Event) -> Starlette:
    projects = Projects(database)
    api = Api(projects, closing.is_set)

    def health(request: Request) -> Response:
        return json_response({"status": "ok", "release": RELEASE, "workers": status.live_workers(database)})

    def metrics(request: Request) -> Response:
        if not (token := api.token_of(request)).has(READ):
            raise Forbidden(f"The token {token.name!r} lacks the scope 'read'. Ask for one that has it.")
        return Response(generate_latest(Figures(database, token)), media_type=CONTENT_TYPE_LATEST)

    routes = [
        Route("/health", health),
        Route("/metrics", metrics),
        *api.routes(),
        *Pages(projects, closing).routes(),
    ]
    return Starlette(
        routes=routes, exception_handlers=dict.fromkeys((RebutError, Conflict, HTTPException), _refusal)
    )


def _refusal(request: Request, error: Exception) -> Response:
    code, message = next((code for kind, code in _STATUSES if isinstance(error, kind)), 500), str(error)
    if isinstance(error, HTTPException):
        code, message = error.status_code, error.detail
    elif isinstance(error, Conflict):
        message = "The debate has changed since it was read. Read it again."
    elif isinstance(error, DatabaseDown):
        # Anyone can ask, so the database's address stays out of it.
        message = "The server cannot reach its database. Tell whoever runs it, and try again."
    if request.url.path.startswith(("/api/", "/health", "/metrics")):
        response = json_response({"error": message}, code)
    else:
        response = page("Refused", "refusal", code, message=message)
    response.headers.update(getattr(error, "headers", None) or {})
    return response
