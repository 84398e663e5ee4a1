"""Running one process tree: capped output, and an end that leaves nothing behind."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import ParamSpec, TypeVar, cast

from rebut.errors import RebutError
from rebut.sandbox.completed import Completed

P = ParamSpec("P")
T = TypeVar("T")

_GRACE_SECONDS = 2
_MAX_STDERR = 200_000


async def execute(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    max_output: int,
    stdin: str = "",
    interleave: bool = False,
    timeout: float | None = None,
    setup_timeouts: Sequence[float] = (),
    may_overflow: bool = True,
) -> Completed:
    """Run `argv`, which must take its descendants with it when it exits or gets SIGTERM.

    It prints a NUL at the end of each setup stage. `timeout` counts from the last of those.
    """
    process = _Process(stdin.encode(errors="replace"), max_output, may_overflow, len(setup_timeouts))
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
        finished = True
        for seconds, end in zip((*setup_timeouts, timeout), (*process.stage_ends, process.over), strict=True):
            finished = finished and await _within(seconds, end)
    except (OSError, ValueError) as error:
        raise _could_not_start(error) from None
    finally:
        await uninterrupted(process.end())
    if process.printed_too_much:
        raise RebutError(f"It printed over {max_output / 1e6:g} MB, and was stopped. Check the program.")
    status = transport.get_returncode() if finished else None
    return Completed(status, process.streams[1].text(), process.streams[2].text(), timed_out=not finished)


class Connection:
    """A running program, with pipes both ways."""

    def __init__(self, process: asyncio.subprocess.Process, cwd: Path) -> None:
        assert process.stdin
        assert process.stdout
        self.stdin, self.stdout, self.cwd = process.stdin, process.stdout, cwd
        self._stderr = _HeadAndTail(_MAX_STDERR)
        self._stderr_closed = asyncio.Event()

    async def stderr(self) -> str:
        """What it has printed there so far. If it is just ending, its last words are waited for."""
        await _within(0.2, self._stderr_closed)
        return self._stderr.text()

    async def read_stderr(self, stream: asyncio.StreamReader) -> None:
        while data := await stream.read(2**16):
            self._stderr.add(data)
        self._stderr_closed.set()


@asynccontextmanager
async def connect(
    argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], max_line: int
) -> AsyncIterator[Connection]:
    """Like `execute`, for a program that is talked to while it runs."""
    loop = asyncio.get_running_loop()
    protocol = _Streams(max_line, loop)
    try:
        try:
            transport, _ = await uninterrupted(
                loop.subprocess_exec(lambda: protocol, *argv, cwd=cwd, env=env, start_new_session=True)
            )
        except (OSError, ValueError) as error:
            raise _could_not_start(error) from None
        process = asyncio.subprocess.Process(transport, protocol, loop)
        assert process.stderr
        connection = Connection(process, cwd)
        reading = asyncio.create_task(connection.read_stderr(process.stderr))
        try:
            yield connection
        finally:
            reading.cancel()
    finally:
        if protocol.transport:
            await uninterrupted(_end(protocol.transport, protocol.exited))


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """A thread that outlived its cancelled task would write into scratch that is already cleared away."""
    return await uninterrupted(asyncio.to_thread(function, *args, **kwargs))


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

    def __init__(self, stdin: bytes, max_output: int, may_overflow: bool, stages: int) -> None:
        self.stage_ends = [asyncio.Event() for _ in range(stages)]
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
        for end in [end for end in self.stage_ends if not end.is_set()][: data.count(0)]:
            end.set()
        if self.streams[fd].dropped and not self._may_overflow:
            self.printed_too_much = True
            self.over.set()

    def process_exited(self) -> None:
        for event in (self.exited, self.over, *self.stage_ends):
            event.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()

    async def end(self) -> None:
        if self._transport:
            await _end(self._transport, self.exited, self.drained)


class _Streams(asyncio.subprocess.SubprocessStreamProtocol):
    def __init__(self, limit: int, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(limit, loop)
        self.exited = asyncio.Event()
        self.transport: asyncio.SubprocessTransport | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.SubprocessTransport, transport)
        super().connection_made(transport)

    def process_exited(self) -> None:
        super().process_exited()
        self.exited.set()


async def _end(
    transport: asyncio.SubprocessTransport, exited: asyncio.Event, drained: asyncio.Event | None = None
) -> None:
    group = transport.get_pid()
    if not exited.is_set():
        _signal(group, signal.SIGTERM)
        await _within(_GRACE_SECONDS, exited)
    _signal(group, signal.SIGKILL)
    await _within(_GRACE_SECONDS, drained or exited)
    transport.close()


def _could_not_start(error: Exception) -> RebutError:
    return RebutError(f"The sandbox could not start: {error}. Run `rebut doctor`.")


def _signal(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


async def _within(seconds: float | None, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
