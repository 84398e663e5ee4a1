"""The page's three routes. None of them opens a file by a name that a request gave."""

import asyncio
import json
import socket
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from rebut.commands.project import Project
from rebut.errors import RebutError
from rebut.web.address import HOST
from rebut.web.card import record_files
from rebut.web.html import document, policy
from rebut.web.views import View
from rebut.web.visit import Visit

_POLL_SECONDS = 2.0
"""The longest that a tab without a stream of its own goes between two requests."""


def serve(root: Path, listener: socket.socket, closing: threading.Event) -> None:
    """One project's page, for this machine, until `closing` is set."""
    site = Site(lambda _: Visit(partial(Project, root), root.name), closing)
    # Another site could otherwise point a name of its own at this address, and read the debates.
    own_hosts = Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])
    app = Starlette(routes=site.routes(), middleware=[own_hosts])
    # The terminal and, under MCP, stdout belong to others: only a crash is worth a line.
    quiet = {"log_config": None, "log_level": "error", "access_log": False}
    config = uvicorn.Config(app, headers=[*headers().items()], lifespan="off", ws="none", **quiet)  # type: ignore[arg-type]
    server = uvicorn.Server(config)

    def stop_when_closing() -> None:
        closing.wait()
        if time.monotonic() < site.next_poll_by:
            time.sleep(_POLL_SECONDS)  # A tab that polls must get the verdict too.
        server.should_exit = True

    threading.Thread(target=stop_when_closing, daemon=True).start()
    asyncio.run(server.serve([listener]))


def headers() -> dict[str, str]:
    """For every response."""
    return {
        "Content-Security-Policy": f"{policy()}; frame-ancestors 'none'",
        "Cross-Origin-Resource-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }


class Site:
    """`visit` refuses a reader by raising `HTTPException`. Setting `closing` ends the open streams."""

    def __init__(self, visit: Callable[[Request], Visit], closing: threading.Event | None = None) -> None:
        self._visit = visit
        self._closing = closing or threading.Event()
        self.next_poll_by = 0.0

    def routes(self) -> list[Route]:
        return [Route("/", self.page), Route("/events", self.events), Route("/record", self.record)]

    def page(self, request: Request) -> Response:
        visit = self._visit(request)
        with View(visit, request.query_params) as view:
            frame = view.frame()
        assert frame
        return HTMLResponse(document(frame, visit), frame.http_status)

    def record(self, request: Request) -> Response:
        visit, query = self._visit(request), request.query_params
        try:
            with visit.open_project() as project:
                text = record_files(project.mailbox.look(query.get("task_id", "")))[query.get("file", "")]
        except (RebutError, KeyError):
            return PlainTextResponse("There is no such file in that debate's record.", 404)
        return PlainTextResponse(text.encode(errors="replace"))

    def events(self, request: Request) -> Response:
        """Each message is the whole view, so a browser that missed some has no gap."""
        return StreamingResponse(
            self._messages(request, self._visit(request)), media_type="text/event-stream"
        )

    async def _messages(self, request: Request, visit: Visit) -> AsyncIterator[str]:
        query = request.query_params
        view, seen = View(visit, query), query.get("seen")
        thread = ThreadPoolExecutor(1)
        try:
            while True:
                is_last = self._closing.is_set()
                if frame := await asyncio.wrap_future(thread.submit(view.frame, seen)):
                    seen = frame.version
                    yield f"id: {seen}\ndata: {json.dumps({'title': frame.title, 'html': frame.html})}\n\n"
                if "once" in query:
                    self.next_poll_by = time.monotonic() + _POLL_SECONDS
                    yield "event: done\ndata:\n\n"
                    return
                if is_last:
                    return
                await asyncio.sleep(visit.look_seconds)
                await run_in_threadpool(self._visit, request)
        except HTTPException:
            return  # The reader has lost access since the stream began.
        finally:
            thread.submit(view.close)
            thread.shutdown(wait=False)
