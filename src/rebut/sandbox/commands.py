"""Running one shell command under a policy, after its setup steps, and reading back what it wrote."""

import os
import re
import shlex
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from rebut.config import RunSettings
from rebut.errors import InputError, RebutError
from rebut.sandbox.completed import Completed, Step
from rebut.sandbox.policy import Backend, Policy
from rebut.sandbox.process import execute

OUTPUT_VARIABLE = "REBUT_OUTPUT"

MAX_COMMAND_BYTES = 100_000
MAX_COMMAND_OUTPUT = 200_000
MAX_COLLECTED_BYTES = 64_000_000
MAX_MEMORY_BYTES = 4 * 2**30
MAX_WRITTEN_FILE_BYTES = 2**30
LEAST_START_SECONDS = 60

_STEPS: tuple[Step, ...] = ("build", "start")
# The data limit and not the address space, of which Node, Go and Java reserve far more than they use.
_LIMITS = (
    f"{{ ulimit -c 0; ulimit -d {MAX_MEMORY_BYTES // 1024}; ulimit -f {MAX_WRITTEN_FILE_BYTES // 512}; }}"
)
_VARIABLE = re.compile(r"(\$\$|\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\})", re.ASCII)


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
    limited: bool = True
    """Whether its memory and the size of its files are capped."""


def checked(line: str) -> str:
    script = line.encode(errors="replace")
    if b"\0" in script or len(script) > MAX_COMMAND_BYTES:
        raise InputError(f"A command is text of at most {MAX_COMMAND_BYTES:,} bytes. Put the rest in a file.")
    return script.decode()


async def run(command: Command, policy: Policy, backend: Backend, settings: RunSettings) -> Completed:
    logs = policy.temp.with_name("logs")
    (logs / "output").mkdir(parents=True)
    (logs / "built").write_bytes(os.fsencode("\0".join(command.built)))
    (logs / "began").touch()
    policy.writable.append(logs)
    policy.env |= {OUTPUT_VARIABLE: str(logs / "output"), "PWD": str(policy.cwd)}
    policy.shown_as[logs] = "/tmp"
    # Exported by the script. In `policy.env`, LD_PRELOAD would reach the program that makes the sandbox.
    exports = [f"{_LIMITS} 2>/dev/null" * command.limited, *_exports(settings.env), *_exports(command.env)]
    argv = [
        *("/bin/sh", "-c", _script(), "sh", str(logs), "\n".join(exports), command.build, command.start),
        *("yes" * command.despite_setup, command.line, *_find_expression(command.collect)),
    ]
    start_seconds = max(settings.timeout, LEAST_START_SECONDS)
    done = await execute(
        backend.wrap(policy, argv),
        cwd=policy.cwd,
        env=policy.env,
        max_output=MAX_COMMAND_OUTPUT,
        interleave=True,
        timeout=command.timeout,
        setup_timeouts=(start_seconds, settings.guard_seconds, start_seconds),
    )
    warnings, *stages = done.stdout.split("\0", 3)
    if not stages:
        raise could_not_start(done)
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


def could_not_start(done: Completed) -> RebutError:
    return RebutError(f"The sandbox could not start: {done.output.strip()} Run `rebut doctor`.")


@cache
def _script() -> str:
    return Path(__file__).with_name("run.sh").read_text()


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
