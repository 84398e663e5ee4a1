"""Scripted agents: in the test's own process, or as a `cmd:` program."""

import asyncio
import inspect
import json
import shlex
import sys
from hashlib import sha256

from rebut import Agent, Reply
from rebut.core.events import Usage

HANG = object()


class Scripted(Agent):
    """Gives its answers in order, and the last one for ever.

    An answer is a turn, text, an exception to raise, HANG, or a function of the brief (and the workspace).
    """

    harness = "scripted"

    def __init__(self, *answers, usage=None, **facts):
        self.answers, self.briefs, self.usage = answers, [], usage or Usage(calls=1)
        vars(self).update(facts)

    async def speak(self, brief, workspace):
        answer = self.answers[min(len(self.briefs), len(self.answers) - 1)]
        self.briefs.append(brief)
        if callable(answer):
            answer = (
                answer(brief, workspace)
                if "workspace" in inspect.signature(answer).parameters
                else answer(brief)
            )
            answer = await answer if inspect.isawaitable(answer) else answer
        if answer is HANG:
            await asyncio.Event().wait()
        if isinstance(answer, Exception):
            raise answer
        return Reply(answer, self.usage)


def program(folder, source):
    """A `cmd:` agent that runs Python source, with `brief` already read and `answer(turn)` to reply."""
    path = folder / f"agent_{sha256(source.encode()).hexdigest()[:8]}.py"
    preamble = (
        "import json, sys\nbrief = json.load(sys.stdin)\nanswer = lambda turn: print(json.dumps(turn))\n"
    )
    path.write_text(preamble + inspect.cleandoc(source) + "\n")
    return "cmd:" + shlex.join([sys.executable, "-S", str(path)])


def reciting(folder, turns):
    """A `cmd:` agent that answers from a mapping, by `seat round`, `seat phase`, seat or phase."""
    return program(
        folder,
        f"turns = json.loads({json.dumps(turns)!r})\n"
        "keys = ('%(seat)s %(round)s' % brief, '%(seat)s %(phase)s' % brief, brief['seat'], brief['phase'])\n"
        "answer(next(turns[key] for key in keys if key in turns))",
    )
