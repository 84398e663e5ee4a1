"""Running one process tree: capped output, and an end that leaves nothing behind."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import TypeVar, cast

from rebut.errors import RebutError

T = TypeVar("T")

_GRACE_SECONDS = 2


@dataclass(frozen=True)
class Completed:
    status: int | None
    """None when it timed out."""
    stdout: str
    stderr: str
    timed_out: bool = False

    @property
    def output(self) -> str:
        """Both streams. A command's are interleaved, and all in `stdout`."""
        apart = "\n" if self.stdout and self.stderr and not self.stdout.endswith("\n") else ""
        return self.stdout + apart + self.stderr


async def execute(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    max_output: int,
    stdin: str = "",
    interleave: bool = False,
    timeout: float | None = None,
    may_overflow: bool = True,
) -> Completed:
    """Run `argv`, which must take its descendants with it when it exits or gets SIGTERM."""
    process = _Process(stdin.encode(errors="replace"), max_output, may_overflow)
    start = asyncio.get_running_loop().subprocess_exec(
        lambda: process,
        *argv,
        cwd=cwd,
        env=env,
        stderr=STDOUT if interleave else PIPE,
        start_new_session=True,
    )
    try:
        # Cancelled here, asyncio would kill the first process alone.
        transport, _ = await uninterrupted(start)
        finished = await _within(timeout, process.over)
    except (OSError, ValueError) as error:
        raise RebutError(f"The sandbox could not start: {error}. Run `rebut doctor`.") from None
    finally:
        await uninterrupted(process.end())
    if process.printed_too_much:
        raise RebutError(f"It printed over {max_output / 1e6:g} MB, and was stopped. Check the program.")
    status = transport.get_returncode() if finished else None
    return Completed(status, process.streams[1].text(), process.streams[2].text(), timed_out=not finished)


async def uninterrupted(work: Awaitable[T]) -> T:
    """A cancellation takes effect once `work` is over."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        raise


class _HeadAndTail:
    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head, self._tail = bytearray(), bytearray()
        self.dropped = 0

    def add(self, data: bytes) -> None:
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        excess = max(len(self._tail) - self._half, 0)
        del self._tail[:excess]
        self.dropped += excess

    def text(self) -> str:
        gap = f"\n[{self.dropped:,} bytes left out]\n".encode() if self.dropped else b""
        # A stream is cut anywhere and may mix text with binary, so no encoding is guessed for it.
        return (self._head + gap + self._tail).decode(errors="replace")


class _Process(asyncio.SubprocessProtocol):
    """Waits for the exit and for the pipes separately, since a leftover child can hold the pipes open."""

    def __init__(self, stdin: bytes, max_output: int, may_overflow: bool) -> None:
        self.streams = {1: _HeadAndTail(max_output), 2: _HeadAndTail(max_output)}
        self.over, self.exited, self.drained = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.printed_too_much = False
        self._may_overflow = may_overflow
        self._stdin = stdin
        self._transport: asyncio.SubprocessTransport | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        pipe = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
        pipe.write(self._stdin)
        pipe.write_eof()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.streams[fd].add(data)
        if self.streams[fd].dropped and not self._may_overflow:
            self.printed_too_much = True
            self.over.set()

    def process_exited(self) -> None:
        self.exited.set()
        self.over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()

    async def end(self) -> None:
        if self._transport is None:
            return
        group = self._transport.get_pid()
        if not self.exited.is_set():
            _signal(group, signal.SIGTERM)
            await _within(_GRACE_SECONDS, self.exited)
        _signal(group, signal.SIGKILL)
        await _within(_GRACE_SECONDS, self.drained)
        self._transport.close()


def _signal(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


async def _within(seconds: float | None, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
