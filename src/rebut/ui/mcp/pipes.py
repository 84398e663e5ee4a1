"""stdin and stdout on the event loop.

The SDK's own streams pass each read, write and flush to a thread. With them, the hand-off that
benchmarks/mcp_server.py times costs the server a third more CPU time.
"""

import asyncio
import os
import stat
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any


@asynccontextmanager
async def pipes() -> AsyncIterator[dict[str, Any]]:
    """Arguments for the SDK's `stdio_server`. With none, as for a file or a terminal, it uses its own."""
    are_pipes = all(stat.S_ISFIFO(mode := os.fstat(n).st_mode) or stat.S_ISSOCK(mode) for n in (0, 1))
    # asyncio takes input on a socket that it writes to for a hang-up.
    if not are_pipes or os.path.sameopenfile(0, 1):
        yield {}
        return
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Neither a child process nor a stray print may reach the wire.
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)

    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(limit=sys.maxsize)
    incoming, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), source)
    _, output = await loop.connect_write_pipe(_Output, sink)
    try:
        yield {"stdin": (line.decode(errors="replace") async for line in reader), "stdout": output}
    finally:
        incoming.close()
        await output.close()


class _Output(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.WriteTransport)
        self._transport, self._closed = transport, asyncio.Event()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed.set()

    async def write(self, text: str) -> None:
        if not self._transport.is_closing():
            self._transport.write(text.encode())

    async def flush(self) -> None:
        """The transport sends all that the pipe takes at once, and the rest as soon as it can."""

    async def close(self) -> None:
        self._transport.close()
        await self._closed.wait()
