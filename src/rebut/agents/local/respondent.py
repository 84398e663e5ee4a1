"""The model as a format's interview sees it, for the length of one turn."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from rebut.agents.local.runtime import Completion, Runtime
from rebut.core.events import Usage
from rebut.sandbox import Workspace

_RUN_SECONDS = 20
_SENTENCE_TOKENS = 64
_SENTENCE_END = re.compile(
    r"""(?<!\b[a-z]\.[a-z])(?<!\bvs)(?<!\betc)(?<!^\d)[.!?]["'”)`*]*(?=\s)|[。！？]|\S(?=[ \t]*\n)"""
)
_FINISHED = re.compile(r"""[.!?。！？]["'”)`*]*$""")
# One line, with no run of stops, and no colon that opens a list: such a sentence says nothing by itself.
_PROSE = r"""
root ::= plain{3} (plain | [.?!] plain | ":" [/0-9:])* [.?!]? "\n"?
plain ::= [^\x00-\x1f.?!:：]
"""
_LINE_TOKENS = 72
_LINES = r"""
root ::= {last} rest ("\n"? {start} rest){{0,{more}}} "```"?
rest ::= [^\n]+ "\n"
"""
# A small model rambles. Leaning toward a full stop ends a sentence at the first place where one fits.
_BREVITY = [[".", 4.0], ["?", 4.0]]
_TELLING_CHARS = 12


class LocalRespondent:
    def __init__(self, runtime: Runtime, workspace: Workspace) -> None:
        self._runtime = runtime
        self._workspace = workspace
        self.usage = Usage()

    @property
    def can_run(self) -> bool:
        return self._workspace.can_run

    async def sentence(self, prompt: str, *, opening: str = "", temperature: float = 0) -> str:
        said = await self._complete(
            prompt,
            opening,
            _SENTENCE_TOKENS,
            temperature,
            _SENTENCE_END,
            grammar=_PROSE,
            logit_bias=_BREVITY,
        )
        rest = re.sub(r"\s+", " ", said.text).rstrip(" ,;")
        if not _FINISHED.search(rest):
            rest = (rest.rpartition(" ")[0] or rest) + "…" if said.capped else rest + "."
        return (opening + rest).strip()

    async def lines(
        self, prompt: str, start: str, *, most: int, opening: str = "", temperature: float = 0
    ) -> list[str]:
        # The model writes the last character itself, since its usual token may go on past it, as `(["` does.
        given, last = start[:-1], _literal(start[-1])
        grammar = _LINES.format(last=last, start=_literal(start), more=most - 1)
        said = await self._complete(
            prompt, opening + given, most * _LINE_TOKENS, temperature, grammar=grammar
        )
        lines = (given + said.text).split("\n")
        return [line for line in lines[: -1 if said.capped else None] if line.startswith(start)]

    async def choose(
        self, prompt: str, options: Sequence[str], *, opening: str = "", temperature: float = 0
    ) -> int:
        starts = _telling_starts(options)
        if len(set(starts)) == 1:
            return 0
        grammar = "root ::= " + " | ".join(map(_literal, dict.fromkeys(starts)))
        most_tokens = max(len(start.encode()) for start in starts) + 1
        said = await self._complete(prompt, opening, most_tokens, temperature, grammar=grammar)
        return max(range(len(starts)), key=lambda n: (starts[n] == said.text, said.text in starts[n]))

    async def ask(
        self, prompt: str, schema: Mapping[str, Any], *, max_tokens: int = 256, temperature: float = 0
    ) -> Any:
        said = await self._complete(prompt, "", max_tokens, temperature, json_schema=dict(schema))
        try:
            return json.loads(said.text, strict=False)
        except json.JSONDecodeError:
            return None

    async def run(self, command: str, files: Mapping[str, str]) -> tuple[int | None, str]:
        done = await self._workspace.run(command, files=dict(files), timeout=_RUN_SECONDS)
        return None if done.timed_out else done.status, done.output

    async def _complete(
        self,
        prompt: str,
        opening: str,
        max_tokens: int,
        temperature: float,
        until: re.Pattern[str] | None = None,
        **settings: Any,
    ) -> Completion:
        settings |= {"max_tokens": max_tokens, "temperature": temperature}
        said = await self._runtime.complete(prompt, opening, settings, until)
        self.usage += said.usage
        return said


def _telling_starts(options: Sequence[str]) -> list[str]:
    """As much of each option as sets it apart, in whole words: to write out the rest would only cost time."""
    ordered = sorted(set(options))
    starts = {}
    for index, option in enumerate(ordered):
        neighbours = [other for other in ordered[max(index - 1, 0) : index + 2] if other != option]
        length = 1 + max((_shared_length(option, other) for other in neighbours), default=0)
        rest_of_word = re.split(r"[^A-Za-z]", option[length : length + _TELLING_CHARS], maxsplit=1)[0]
        starts[option] = option[:length] + rest_of_word
    return [starts[option] for option in options]


def _shared_length(one: str, other: str) -> int:
    shorter = min(len(one), len(other))
    return next((n for n in range(shorter) if one[n] != other[n]), shorter)


def _literal(text: str) -> str:
    return '"' + "".join(f"\\U{ord(char):08x}" for char in text) + '"'
