"""Running rebut inside another program's sandbox."""

import asyncio.selector_events
import os
import socket
from contextlib import suppress
from typing import Any


def keep_event_loops_wakeable() -> None:
    """A thread wakes an event loop by `send` on the loop's own socket pair, and asyncio ignores a failure.

    Codex's sandbox denies `send` when it turns the network off, so a loop would wait for ever.
    """
    try:
        ours, other = socket.socketpair()
        with ours, other:
            ours.send(b"\0")
    except PermissionError:
        asyncio.selector_events.BaseSelectorEventLoop._write_to_self = _wake  # type: ignore[attr-defined]


def _wake(loop: Any) -> None:
    if (waker := loop._csock) is not None:
        with suppress(OSError):
            os.write(waker.fileno(), b"\0")
