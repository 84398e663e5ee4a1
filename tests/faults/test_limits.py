"""Input far past a limit is refused without being read into memory."""

import resource
import subprocess

import pytest
from support import debates
from support.command import REBUT

import rebut

MEMORY = 300 * 2**20


def capped(*words, stdin="/dev/null"):
    with open(stdin, "rb") as source:  # noqa: PTH123
        return subprocess.run(
            [REBUT, *words],
            stdin=source,
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY)),
        )


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("huge.md", ["duel", "huge.md"]),
        ("rebut.toml", ["duel", "plan.md"]),
        ("huge.py", ["verify", "huge.py"]),
        ("huge.py", ["pair", "Do it."]),
        (".ratchet/workflow.yaml", ["pair", "Do it."]),
    ],
)
def test_a_huge_file_is_refused_by_name(project, file, words):
    path = debates.prepare(project) / file
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as sparse:
        sparse.truncate(10 * 2**30)
    ran = capped(*words, "--agent", "open", "--turn-timeout", "0.1")
    assert (ran.returncode, path.name in ran.stderr, "Traceback" in ran.stderr) == (2, True, False), (
        ran.stderr
    )


def test_an_endless_turn_is_refused(plan):
    id, _ = (rebut.join(plan, name).id for name in ("Ann", "Bob"))
    ran = capped("say", id, "--as", "Ann", stdin="/dev/zero")
    assert (ran.returncode, "over the limit of 5 MB" in ran.stderr) == (2, True)


def test_an_agent_that_never_stops_talking_is_stopped(plan):
    ran = capped("duel", plan, "--agent", "cmd:yes")
    assert (ran.returncode, "over 64 MB" in ran.stdout) == (4, True), ran.stderr
