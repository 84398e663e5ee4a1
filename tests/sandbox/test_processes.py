"""Caps, and the end of a process tree. A lock that is free again shows that its holder has gone."""

import asyncio
import fcntl
import shlex
import shutil
import sys
import tempfile

import pytest
from support.checkouts import write

from rebut.core.steps import Access
from rebut.errors import InputError
from rebut.sandbox import Program, find_sandbox
from rebut.sandbox.process import MAX_COMMAND_OUTPUT

LINGER = """
import fcntl, os, sys, time
ready, tell = os.pipe()
if os.fork() == 0:
    os.setsid()
    if os.fork():
        os._exit(0)
    lock = open(sys.argv[1])
    fcntl.flock(lock, fcntl.LOCK_EX)
    os.write(tell, b"x")
    time.sleep(120)
os.read(ready, 1)
print("lingering", flush=True)
time.sleep(int(sys.argv[2]))
"""
RUNNER = """
import asyncio, sys
from pathlib import Path
from rebut.core.steps import Access
from rebut.sandbox import Program
from rebut.sandbox import find_sandbox

async def main(root, *argv):
    sandbox = await find_sandbox(Path(root))
    await sandbox.workspace(Access.READ).launch(Program(argv))

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
def lock(home):
    """Among the toolchains, where a seat can read it."""
    return write(home / ".pyenv", {"lock": ""}) / "lock"


def linger(lock, seconds):
    return [sys.executable, "-c", LINGER, str(lock), str(seconds)]


async def until(lock, *, held):
    for _ in range(1000):
        with lock.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if held:
                    return True
            else:
                if not held:
                    return True
        await asyncio.sleep(0.02)
    return False


async def test_a_seat_that_forks_and_exits_leaves_no_process(view, lock):
    done = await view.launch(Program(linger(lock, 0)))
    assert (done.status, done.stdout) == (0, "lingering\n")
    assert await until(lock, held=False)


async def test_nor_does_one_that_is_cancelled(view, lock):
    task = asyncio.create_task(view.launch(Program(linger(lock, 120))))
    assert await until(lock, held=True)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert await until(lock, held=False)


async def test_nor_one_with_no_sandbox(root, lock):
    seat = (await find_sandbox(root, unconfined=True)).workspace(Access.READ)
    assert (await seat.launch(Program(linger(lock, 0)))).stdout == "lingering\n"
    assert await until(lock, held=False)


async def test_nor_a_command_that_runs_out_of_time(view, lock):
    done = await view.run(shlex.join(linger(lock, 120)), timeout=1)
    assert (done.status, done.timed_out) == (None, True)
    assert await until(lock, held=False)


async def test_a_killed_rebut_takes_its_seats_along_and_is_cleaned_up_after(
    sandbox, root, lock, tmp_path, monkeypatch
):
    temp = tmp_path / "temp"
    temp.mkdir()
    monkeypatch.setenv("TMPDIR", str(temp))
    monkeypatch.setattr(tempfile, "tempdir", str(temp))
    runner = await asyncio.create_subprocess_exec(sys.executable, "-c", RUNNER, root, *linger(lock, 120))
    assert await until(lock, held=True)
    runner.kill()
    await runner.wait()
    assert await until(lock, held=False)

    assert list(temp.glob("*/*/"))
    await find_sandbox(root)
    assert not list(temp.glob("*/*/"))


async def test_a_commands_streams_are_interleaved_and_an_agents_are_apart(view):
    script = "echo 1; echo 2 >&2; echo 3; exit 7"
    ran, launched = await view.run(script), await view.launch(Program(["sh", "-c", script]))
    assert (ran.status, ran.output) == (7, "1\n2\n3\n")
    assert (launched.status, launched.stdout, launched.stderr) == (7, "1\n3\n", "2\n")


async def test_long_output_keeps_its_head_and_tail(view):
    output = (await view.run(r"echo head; yes | head -c 5000000; printf '\377tail'")).output
    assert output.startswith("head\n")
    assert output.endswith("tail")
    assert "bytes left out" in output
    assert len(output) < MAX_COMMAND_OUTPUT + 100


@pytest.mark.skipif(sys.platform != "linux", reason="macOS has no caps")
@pytest.mark.parametrize(
    ("cap", "value", "each", "said"),
    [
        (
            "MAX_MEMORY_BYTES",
            100 * 2**20,
            "python -Sc 'import time; a = b\"x\" * 2**25; time.sleep(99)'",
            "memory",
        ),
        ("MAX_PROCESSES", 5, "sleep 99", "over 5 processes"),
    ],
)
async def test_the_memory_and_the_number_of_all_processes_are_capped(
    view, monkeypatch, cap, value, each, said
):
    monkeypatch.setattr(f"rebut.sandbox.caps.{cap}", value)
    done = await view.run(f"for n in 1 2 3 4 5; do {each} & done; wait")
    assert done.status
    assert said in done.output


@pytest.mark.ci
@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
async def test_a_sanitizer_can_start(view):
    files = {"ok.c": "int main(void) { return 0; }\n"}
    done = await view.run("cc -fsanitize=address ok.c && ./a.out", files=files)
    assert (done.status, done.output) == (0, "")


async def test_a_large_brief_arrives_whole_and_may_go_unread(view):
    brief = "é" * 1_000_000
    assert (await view.launch(Program(["cat"], stdin=brief))).stdout == brief
    assert (await view.launch(Program(["true"], stdin=brief))).status == 0


async def test_a_missing_program_is_a_failure_that_names_it(view):
    done = await view.launch(Program(["no-such-agent"]))
    assert done.status == 127
    assert "no-such-agent" in done.stderr


@pytest.mark.parametrize("command", ["a\0b", "x" * 200_000], ids=["NUL", "too long"])
async def test_an_impossible_command_is_refused(view, command):
    with pytest.raises(InputError, match="A command is text"):
        await view.run(command)
