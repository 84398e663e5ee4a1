"""The page's three routes. None of them opens a file by a name that a request gave."""

import asyncio
import json
import socket
import threading
from collections.abc import AsyncIterator
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from rebut.engine.project import Project
from rebut.errors import RebutError
from rebut.ui.web.address import HOST
from rebut.ui.web.html import document, policy
from rebut.ui.web.views import View, record_files

_LOOK_SECONDS = 0.1


def serve(root: Path, listener: socket.socket, closing: threading.Event) -> None:
    site = Site(root, closing)
    app = Starlette(
        routes=[Route("/", site.page), Route("/events", site.events), Route("/record", site.record)],
        # Another site could otherwise point a name of its own at this address, and read the debates.
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])],
    )
    headers = {
        "Content-Security-Policy": f"{policy()}; frame-ancestors 'none'",
        "Cross-Origin-Resource-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    # The terminal and, under MCP, stdout belong to others: only a crash is worth a line.
    quiet = {"log_config": None, "log_level": "error", "access_log": False}
    config = uvicorn.Config(app, headers=[*headers.items()], lifespan="off", ws="none", **quiet)  # type: ignore[arg-type]
    server = uvicorn.Server(config)

    def stop_when_closing() -> None:
        closing.wait()
        server.should_exit = True

    threading.Thread(target=stop_when_closing, daemon=True).start()
    asyncio.run(server.serve([listener]))


class Site:
    def __init__(self, root: Path, closing: threading.Event) -> None:
        self._root = root
        self._closing = closing

    async def page(self, request: Request) -> Response:
        with View(self._root, request.query_params.get("task_id")) as view:
            frame = view.frame()
        return HTMLResponse(document(frame, served=True), frame.http_status)

    async def events(self, request: Request) -> Response:
        query = request.query_params
        frames = self._frames(query.get("task_id"), query.get("seen"))
        return StreamingResponse(frames, media_type="text/event-stream")

    async def record(self, request: Request) -> Response:
        query = request.query_params
        try:
            with Project(self._root) as project:
                text = record_files(project.mailbox.look(query.get("task_id", "")))[query.get("file", "")]
        except (RebutError, KeyError):
            return PlainTextResponse("There is no such file in that debate's record.", 404)
        return PlainTextResponse(text.encode(errors="replace"))

    async def _frames(self, id: str | None, seen: str | None) -> AsyncIterator[str]:
        """Each message is the whole view, so a browser that missed some has no gap."""
        with View(self._root, id) as view:
            while True:
                is_last = self._closing.is_set()
                if (frame := view.frame()).version != seen:
                    seen = frame.version
                    yield f"id: {seen}\ndata: {json.dumps({'title': frame.title, 'html': frame.html})}\n\n"
                if is_last:
                    return
                await asyncio.sleep(_LOOK_SECONDS)
