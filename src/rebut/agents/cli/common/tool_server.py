"""rebut's own tools over MCP, for the length of one call of a CLI that lacks them."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from mcp.server import MCPServer
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from rebut.agents.tools import tools_for
from rebut.sandbox import Workspace


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave Ctrl-C to the debate's own handler."""
        yield


@asynccontextmanager
async def serve_tools(workspace: Workspace) -> AsyncIterator[tuple[str, str]]:
    """Gives the address and its bearer token: loopback is open to every user of the machine."""
    tools = tools_for(workspace)
    names = ", ".join(tool.__name__ for tool in tools)
    mcp = MCPServer("project", instructions=f"The project's files: {names}.", log_level="CRITICAL")
    for tool in tools:
        mcp.add_tool(tool, structured_output=False)
    app = mcp.streamable_http_app(stateless_http=True, json_response=True)
    token = secrets.token_urlsafe()

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        offered = Headers(scope=scope).get("authorization", "")
        allowed = secrets.compare_digest(offered.encode(), f"Bearer {token}".encode())
        await (app if allowed else Response(status_code=401))(scope, receive, send)

    config = uvicorn.Config(guarded, lifespan="off", ws="none", log_config=None, timeout_graceful_shutdown=1)
    server = _Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"

        async def serve() -> None:
            # In a task of its own, so that a failure of the call does not come out as an exception group.
            async with mcp.session_manager.run():
                await server.serve([listener])

        serving = asyncio.create_task(serve())
        try:
            yield url, token
        finally:
            server.should_exit = True
            await serving
