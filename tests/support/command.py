"""The installed `rebut` command, run as a user runs it."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

REBUT = str(Path(sys.executable).with_name("rebut"))


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def rebut(*words, stdin="", cwd=None, timeout=300):
    done = subprocess.run(
        [REBUT, *map(str, words)], input=stdin, cwd=cwd, capture_output=True, text=True, timeout=timeout
    )
    assert "Traceback (most recent call last)" not in done.stderr.replace("  Traceback", ""), done.stderr
    return Ran(done.returncode, done.stdout, done.stderr)


def start(*words, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([REBUT, *map(str, words)], text=True, **pipes | options)


def eventually(look, patience=60):
    """What `look` gives once it is true. The patience only ends a test that would hang."""
    end = time.monotonic() + patience
    while not (found := look()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)
    return found
