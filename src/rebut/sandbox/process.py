"""Running one process tree under a policy: capped output, and an end that leaves no process behind."""

import asyncio
import asyncio.selector_events
import os
import re
import shlex
import signal
import socket
import stat
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import Any, Literal, ParamSpec, TypeVar

from rebut.config import RunSettings
from rebut.errors import InputError, RebutError
from rebut.sandbox import caps
from rebut.sandbox.policy import Backend, Policy
from rebut.text.decoding import decode

Step = Literal["install", "build", "start"]

P = ParamSpec("P")
T = TypeVar("T")

_GRACE_SECONDS = 2
_MAX_STDERR = 200_000

OUTPUT_VARIABLE = "REBUT_OUTPUT"

MAX_COMMAND_BYTES = 100_000
MAX_COMMAND_OUTPUT = 200_000
MAX_COLLECTED_BYTES = 64_000_000
MAX_WRITTEN_FILE_BYTES = 2**30
LEAST_START_SECONDS = 60

_SCRIPT = Path(__file__).with_name("run.sh")
_STEPS: tuple[Step, ...] = ("build", "start")
_LIMITS = f"{{ ulimit -c 0; ulimit -f {MAX_WRITTEN_FILE_BYTES // 512}; }}"
_VARIABLE = re.compile(r"(\$\$|\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\})", re.ASCII)


@dataclass(frozen=True)
class Limits:
    """What the sandbox withheld from a command."""

    network: bool = False
    loopback: bool = True
    """Whether it could open a port and connect to it."""
    loopback_advice: str = ""
    dropped_variables: frozenset[str] = frozenset()
    """The user's variables that it did not get."""
    unread: tuple[str, ...] = ()
    """The paths that it failed to read because the sandbox does not show them."""


@dataclass(frozen=True)
class Completed:
    status: int | None
    """None when it timed out."""
    stdout: str
    stderr: str
    timed_out: bool = False
    failed_step: Step | None = None
    """The step that kept the command from running. The status and the output are then that step's."""
    limits: Limits = Limits()
    files: Mapping[str, str] = field(default_factory=dict)
    """The text of the files that it wrote into `$REBUT_OUTPUT`, and of those that were to be collected."""

    @property
    def output(self) -> str:
        """Both streams. A command's are interleaved, and all in `stdout`."""
        apart = "\n" if self.stdout and self.stderr and not self.stdout.endswith("\n") else ""
        return self.stdout + apart + self.stderr

    def as_failure_of(self, step: Step) -> "Completed":
        ending = "did not end in time" if self.timed_out else "failed"
        output = f"`{step}` in [run] of rebut.toml {ending}:\n{self.output}"
        return Completed(self.status or 1, output, "", failed_step=step)


async def execute(
    argv: Sequence[str],
    policy: Policy,
    *,
    max_output: int,
    stdin: str = "",
    interleave: bool = False,
    timeout: float | None = None,
    setup_timeouts: Sequence[float] = (),
    may_overflow: bool = True,
) -> Completed:
    """Run what `Backend.wrap` returned, which takes its descendants along when it exits or gets SIGTERM.

    The process prints a NUL at the end of each setup stage. `timeout` counts from the last of those.
    """
    out, err = _HeadAndTail(max_output), _HeadAndTail(max_output)
    captured = {1: out} if interleave else {1: out, 2: err}
    process = _Process(captured, stages=len(setup_timeouts), may_overflow=may_overflow)
    async with process.running(argv, policy) as (transport, pipe):
        pipe.write(stdin.encode(errors="replace"))
        pipe.write_eof()
        finished = True
        for seconds, end in zip((*setup_timeouts, timeout), (*process.stage_ends, process.over), strict=True):
            finished = finished and await _within(seconds, end)
    if (out.dropped or err.dropped) and not may_overflow:
        raise RebutError(f"It printed over {max_output / 1e6:g} MB, and was stopped. Check the program.")
    said = out.text(is_answer=not may_overflow)
    return Completed(transport.get_returncode() if finished else None, said, err.text(), not finished)


@dataclass(frozen=True)
class Connection:
    """A running program, with pipes both ways."""

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader
    cwd: Path
    _stderr: "_HeadAndTail"

    async def stderr(self) -> str:
        """What the program has printed there so far. If it is just exiting, this waits for the rest."""
        await _within(0.2, self._stderr.closed)
        return self._stderr.text()


@asynccontextmanager
async def connect(argv: Sequence[str], policy: Policy, *, max_line: int) -> AsyncIterator[Connection]:
    """Like `execute`, for a program that is talked to while it runs."""
    stderr = _HeadAndTail(_MAX_STDERR)
    process = _Process({2: stderr}, max_line=max_line)
    async with process.running(argv, policy) as (_, stdin):
        assert process.stdout
        yield Connection(stdin, process.stdout, policy.cwd, stderr)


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
        self.closed = asyncio.Event()

    def add(self, data: bytes) -> None:
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        excess = max(len(self._tail) - self._half, 0)
        del self._tail[:excess]
        self.dropped += excess

    def text(self, *, is_answer: bool = False) -> str:
        gap = f"\n[{self.dropped:,} bytes left out]\n".encode() if self.dropped else b""
        # A stream is cut anywhere and may mix text with binary, so an encoding is guessed only for an answer.
        data = bytes(self._head + gap + self._tail)
        try:
            return data.decode()
        except UnicodeDecodeError:
            stages = data.split(b"\0")
            return "\0".join((is_answer and decode(part)) or part.decode(errors="replace") for part in stages)


class _Process(asyncio.subprocess.SubprocessStreamProtocol):
    """Waits for the exit and for the pipes separately, since a leftover child can hold the pipes open.

    Descriptors that are not `captured`: stdout is left as a stream, and stderr is merged into stdout.
    """

    def __init__(
        self,
        captured: Mapping[int, _HeadAndTail],
        *,
        stages: int = 0,
        may_overflow: bool = True,
        max_line: int = 2**16,
    ) -> None:
        super().__init__(max_line, asyncio.get_running_loop())
        self.stage_ends = [asyncio.Event() for _ in range(stages)]
        self.over, self._exited = asyncio.Event(), asyncio.Event()
        self._captured, self._may_overflow = captured, may_overflow
        self._started: asyncio.SubprocessTransport | None = None

    @asynccontextmanager
    async def running(
        self, argv: Sequence[str], policy: Policy
    ) -> AsyncIterator[tuple[asyncio.SubprocessTransport, asyncio.StreamWriter]]:
        watching = None
        try:
            # Cancelled while it starts a process, asyncio would kill that process and not its group.
            await uninterrupted(self._start(argv, policy))
            assert self._started and self.stdin
            if policy.capped:
                watching = asyncio.create_task(self._keep_to_caps(self._started.get_pid()))
            yield self._started, self.stdin
        finally:
            if watching:
                watching.cancel()
            if self._started:
                await uninterrupted(self._end(self._started))

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        if fd not in self._captured or isinstance(data, str):
            return super().pipe_data_received(fd, data)
        self._captured[fd].add(data)
        for end in [end for end in self.stage_ends if not end.is_set()][: data.count(0)]:
            end.set()
        if self._captured[fd].dropped and not self._may_overflow:
            self.over.set()
        return None

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        super().pipe_connection_lost(fd, exc)
        if fd in self._captured:
            self._captured[fd].closed.set()

    def process_exited(self) -> None:
        super().process_exited()
        for event in (self._exited, self.over, *self.stage_ends):
            event.set()

    async def _start(self, argv: Sequence[str], policy: Policy) -> None:
        stderr = PIPE if 2 in self._captured else STDOUT
        try:
            self._started, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self, *argv, cwd=policy.cwd, env=policy.env, stderr=stderr, start_new_session=True
            )
        except (OSError, ValueError) as error:
            raise could_not_start(f"{error}.") from None

    async def _keep_to_caps(self, pid: int) -> None:
        excess = await caps.excess(pid)
        self._captured[max(self._captured)].add(f"\n[The sandbox stopped it: it {excess}.]\n".encode())
        _signal(pid, signal.SIGTERM)

    async def _end(self, transport: asyncio.SubprocessTransport) -> None:
        if not self._exited.is_set():
            _signal(transport.get_pid(), signal.SIGTERM)
            await _within(_GRACE_SECONDS, self._exited)
        _signal(transport.get_pid(), signal.SIGKILL)
        for event in (self._exited, *(stream.closed for stream in self._captured.values())):
            await _within(_GRACE_SECONDS, event)
        transport.close()


def _signal(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


async def _within(seconds: float | None, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


@dataclass(frozen=True)
class Command:
    line: str
    timeout: float
    build: str = ""
    start: str = ""
    despite_setup: bool = False
    """Whether to run it even after `build` or `start` has failed."""
    built: Sequence[str] = ()
    """What an earlier build made, to be removed if `build` fails."""
    env: Mapping[str, str] = field(default_factory=dict)
    collect: Sequence[str] = ()


def checked(line: str) -> str:
    script = line.encode(errors="replace")
    if b"\0" in script or len(script) > MAX_COMMAND_BYTES:
        raise InputError(f"A command is text of at most {MAX_COMMAND_BYTES:,} bytes. Put the rest in a file.")
    return script.decode()


async def run(command: Command, policy: Policy, backend: Backend, settings: RunSettings) -> Completed:
    """Run a shell command after its setup steps, and read back the files that it wrote."""
    logs = policy.temp.with_name("logs")
    (logs / "output").mkdir(parents=True)
    (logs / "built").write_bytes(os.fsencode("\0".join(command.built)))
    (logs / "began").touch()
    policy.writable.append(logs)
    policy.env |= {OUTPUT_VARIABLE: str(logs / "output"), "PWD": str(policy.cwd)}
    policy.shown_as[logs] = "/tmp"
    # Exported by the script. In `policy.env`, LD_PRELOAD would reach the program that makes the sandbox.
    exports = [f"{_LIMITS} 2>/dev/null" * policy.capped, *_exports(settings.env), *_exports(command.env)]
    argv = [
        *(
            "/bin/sh",
            "-c",
            _SCRIPT.read_text(),
            "sh",
            str(logs),
            "\n".join(exports),
            command.build,
            command.start,
        ),
        *("yes" * command.despite_setup, command.line, *_find_expression(command.collect)),
    ]
    start_seconds = max(settings.timeout, LEAST_START_SECONDS)
    done = await execute(
        backend.wrap(policy, argv),
        policy,
        max_output=MAX_COMMAND_OUTPUT,
        interleave=True,
        timeout=command.timeout,
        setup_timeouts=(start_seconds, settings.guard_seconds, start_seconds),
    )
    warnings, *stages = done.stdout.split("\0", 3)
    if not stages:
        raise could_not_start(done.output)
    failed = [(step, log) for step in _STEPS if (log := _tail(logs / step)) is not None]
    if len(stages) < 3:
        step = _STEPS[len(stages) - 1]
        done = replace(done, stdout=dict(failed).get(step, "")).as_failure_of(step)
    else:
        notes = (Completed(1, log, "").as_failure_of(step) for step, log in failed if command.despite_setup)
        output = "".join(map(as_note, notes)) + warnings + stages[-1]
        done = replace(done, stdout=output, files=dict(_collected(logs)))
    return replace(done, stdout=policy.without_scratch_paths(done.stdout))


def as_note(failure: Completed) -> str:
    """A failed step, to go before the output of a command that was run all the same."""
    title, _, log = failure.output.partition("\n")
    return f"[{title}\n{log[-2_000:].strip()}]\n"


def could_not_start(reason: str) -> RebutError:
    return RebutError(f"The sandbox could not start: {reason.strip()} Run `rebut doctor`.")


def _exports(env: Mapping[str, str]) -> Iterator[str]:
    """`$NAME` and `${NAME}` are the run's own variables, `$$` is a dollar sign, and the rest is literal."""
    for name, value in env.items():
        pieces = (
            "'$'" if piece == "$$" else f'"{piece}"' if _VARIABLE.fullmatch(piece) else shlex.quote(piece)
            for piece in _VARIABLE.split(value)
        )
        yield f"export {shlex.quote(name)}={''.join(pieces)}"


def _find_expression(globs: Sequence[str]) -> list[str]:
    # To `find`, a `*` also matches slashes.
    patterns = ["*/" + glob[3:] if glob.startswith("**/") else f"./{glob}" for glob in globs]
    return [word for pattern in patterns for word in ("-o", "-path", pattern.replace("**/", "*"))][1:]


def _collected(logs: Path) -> Iterator[tuple[str, str]]:
    room = MAX_COLLECTED_BYTES
    for top, prefix in ((logs / "output", f"${OUTPUT_VARIABLE}/"), (logs / "collected", "")):
        for folder, _, names in () if top.is_symlink() else os.walk(top):
            for file in (Path(folder, name) for name in sorted(names)):
                if (size := _size(file)) is not None and size <= room:
                    room -= size
                    yield prefix + str(file.relative_to(top)), _tail(file, size) or ""


def _tail(file: Path, size: int = MAX_COMMAND_OUTPUT) -> str | None:
    if (whole := _size(file)) is not None:
        with suppress(OSError), open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW), "rb") as stream:  # noqa: PTH123
            stream.seek(max(whole - size, 0))
            return stream.read(size).decode(errors="replace")
    return None


def _size(file: Path) -> int | None:
    """None for anything but a plain file: the command could have left a link to a secret, or a pipe."""
    with suppress(OSError):
        if stat.S_ISREG((facts := file.lstat()).st_mode):
            return facts.st_size
    return None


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
