"""Driving one rebut executable, of any release, through its command line."""

import json
import shlex
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cases import BASE_BRANCH, Case, Failure

THIS_REBUT = Path(sys.executable).with_name("rebut")
WEEK_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True)
class Call:
    """A brief that a seat answered, in the pieces that make its prompt."""

    seat: str
    phase: str
    parts: list[str]
    task: str

    @property
    def characters(self) -> int:
        return len("\n\n".join([*self.parts, self.task]))


@dataclass(frozen=True)
class Rebut:
    executable: Path = THIS_REBUT
    effort: str | None = None
    turn_timeout: int = WEEK_SECONDS

    def verify(self, case: Case, root: Path, agents: Sequence[str], *flags: str) -> dict[str, Any]:
        options = [f"--agent={agent}" for agent in agents] + (
            ["--effort", self.effort] if self.effort else []
        )
        if "open" in agents:
            options += ["--detach", "--turn-timeout", str(self.turn_timeout)]
        return self.json(root, "verify", "--base", BASE_BRANCH, "--guard", case.tests, *options, *flags)

    def json(self, root: Path, *words: str) -> dict[str, Any]:
        done = subprocess.run(
            [self.executable, *words, "--json"],
            cwd=root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        try:
            result = json.loads(done.stdout)
        except ValueError:
            result = {}
        if "id" not in result:
            raise Failure(f"rebut {words[0]} exited {done.returncode}: {(done.stdout + done.stderr)[-1000:]}")
        return result

    def wait_command(self, root: Path, id: str, seat: str) -> str:
        return shlex.join([str(self.executable), "-C", str(root), "wait", id, "--as", seat])

    def calls(self, result: dict[str, Any]) -> list[Call]:
        if not result["seats"]:
            return []
        program = [self.executable.with_name("python"), Path(__file__).with_name("replay.py")]
        done = subprocess.run(
            [*program, result["root"], result["id"], result["seats"][0]["name"]],
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise Failure(f"The briefs could not be replayed: {done.stderr[-1000:]}")
        return [Call(**call) for call in json.loads(done.stdout)]
