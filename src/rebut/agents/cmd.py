"""`cmd:PROGRAM ARGS`: any program that reads a brief on stdin and writes a turn on stdout."""

import json
import os
import shlex
import shutil
from pathlib import Path

from rebut.agents.base import Agent, Binding, Reply, without_keys
from rebut.core.brief import Brief
from rebut.errors import AgentError, InputError
from rebut.sandbox import Program, Workspace


class Command(Agent):
    harness = "cmd"

    def __init__(self, argv: list[str], room: int | None) -> None:
        self._argv = argv
        self.room = room

    async def speak(self, brief: Brief, workspace: Workspace) -> Reply:
        named = named_files(self._argv)
        done = await workspace.launch(Program(self._argv, json.dumps(brief.to_json()), readable=named))
        if done.status != 0:
            said = without_keys(done.stderr or done.stdout)[-500:] or "nothing"
            name = Path(self._argv[0]).name
            raise AgentError(f"{name} exited with status {done.status} and said: {said}", retry=True)
        return Reply(done.stdout)


def build(binding: Binding) -> Command:
    binding.require_effort("a cmd: program")
    return Command(shlex.split(binding.argument), binding.context * 3 // 4 if binding.context else None)


def named_files(argv: list[str]) -> list[Path]:
    return [Path(word) for word in argv if word.startswith("/") and _exists(word)]


def absolute_command(kind: str, command: str) -> str:
    """The command with its files made absolute: it runs in the project's root, and is resumed anywhere."""
    try:
        program, *arguments = shlex.split(command)
    except ValueError:
        raise InputError(f"Cannot read the command {command!r}. Write {kind}:PROGRAM ARGS.") from None
    found = shutil.which(os.path.expanduser(program))  # noqa: PTH111
    if found is None:
        raise InputError(
            f"The program {program!r} was not found, or may not be run. Check its path and mode."
        )
    words = (
        str(Path(word).absolute()) if {"/", "."} & set(word) and _exists(word) else word for word in arguments
    )
    return shlex.join([str(Path(found).absolute()), *words])


def _exists(word: str) -> bool:
    # Unlike `Path.exists`, this takes any argument: a long inline script, too.
    return os.path.exists(word)  # noqa: PTH110
