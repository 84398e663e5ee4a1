"""What a seat is told, and the interview by which a format questions a small model instead.

Each question stands alone: nothing is remembered from one to the next. Text that a prompt shares with the
start of the one before it costs almost nothing, so put the subject first and the question last.

`opening` is put in the model's mouth, which steers a small model better than an instruction does. At a
`temperature` of 0 an answer is the likeliest one; above 0 it is sampled. A prompt that does not fit the
model's context raises `AgentError`.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from rebut.text.templates import render

_ANSWER = "\0answer\0"


def question(template: str, /, **values: Any) -> tuple[str, str]:
    """A prompt and its opening, from a template in which `{{ answer }}` parts the two."""
    prompt, _, opening = render(template, answer=_ANSWER, **values).rpartition(_ANSWER)
    return prompt, opening


class Respondent(Protocol):
    @property
    def can_run(self) -> bool:
        """Whether this seat may use `run`."""

    async def sentence(self, prompt: str, *, opening: str = "", temperature: float = 0) -> str:
        """One sentence that starts with `opening`. One that had to be cut short ends in an ellipsis."""

    async def lines(
        self, prompt: str, start: str, *, most: int, opening: str = "", temperature: float = 0
    ) -> list[str]:
        """Up to `most` whole lines of code that follow `opening`, each of which begins with `start`."""

    async def choose(
        self, prompt: str, options: Sequence[str], *, opening: str = "", temperature: float = 0
    ) -> int:
        """The index of the option with which the model goes on after `opening`."""

    async def ask(
        self, prompt: str, schema: Mapping[str, Any], *, max_tokens: int = 256, temperature: float = 0
    ) -> Any:
        """A value that fits `schema`, or None if it did not end within the cap.

        The schema binds the answer but is not shown: the prompt must say what is wanted.
        """

    async def run(self, command: str, files: Mapping[str, str]) -> tuple[int | None, str]:
        """A command's exit status and output, with `files` added. The status is None if it hung."""


Interview = Callable[[Respondent], Awaitable[Mapping[str, Any]]]
"""Builds a whole turn from narrow questions."""


@dataclass(frozen=True)
class Brief:
    debate: str
    seat: str
    phase: str
    round: int
    parts: tuple[str, ...]
    """The rules, the subject and what has happened, stable parts first.

    A seat's later briefs only append to these, so a prefix cache can serve them, and an agent whose
    conversation holds a prefix of them needs only the rest.
    """
    task: str
    """What to do now, and the shape of the answer."""
    schema: Mapping[str, Any]
    rejected: tuple[str, ...] = ()
    interview: Interview | None = None
    """Builds the same turn from narrow questions, for a model too small to write it whole."""

    @property
    def prompt(self) -> str:
        return self.prompt_after(0)

    def prompt_after(self, parts_seen: int) -> str:
        return "\n\n".join((*self.parts[parts_seen:], self.task))

    def to_json(self) -> dict[str, Any]:
        return {
            "debate": self.debate,
            "seat": self.seat,
            "phase": self.phase,
            "round": self.round,
            "prompt": self.prompt,
            "schema": self.schema,
            **({"rejected": list(self.rejected)} if self.rejected else {}),
        }
