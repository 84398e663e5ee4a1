"""Asking a person at a terminal. Esc or Ctrl-C cancels any question, which then gives None."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import questionary
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent, merge_key_bindings

from rebut.text.quoting import one_line

T = TypeVar("T", covariant=True)

_SEARCH_FROM = 10
_STYLE = questionary.Style(
    [("answer", "fg:ansicyan"), ("pointer", "fg:ansicyan bold"), ("instruction", "dim")]
)


@dataclass(frozen=True)
class Choice(Generic[T]):
    label: str
    value: T
    command: str = ""
    """What does the same in a script."""

    @property
    def description(self) -> str | None:
        return f"the same as `{one_line(self.command)}`" if self.command else None


def choose(question: str, choices: Sequence[Choice[T]]) -> T | None:
    """The first choice is the one that Enter takes."""
    searches = len(choices) >= _SEARCH_FROM
    shown = [
        questionary.Choice(one_line(choice.label), place, description=choice.description)
        for place, choice in enumerate(choices)
    ]
    place = _answer(
        questionary.select(
            one_line(question),
            shown,
            instruction=f"(arrows{', or type to search' * searches}; Esc cancels)",
            use_search_filter=searches,
            use_jk_keys=not searches,
            style=_STYLE,
        )
    )
    return None if place is None else choices[place].value


def ask(question: str, *, required: bool = False) -> str | None:
    def is_valid(text: str) -> bool | str:
        return bool(text.strip()) or not required or "This needs an answer. Esc cancels."

    answer: str | None = _answer(questionary.text(one_line(question), validate=is_valid, style=_STYLE))
    return answer and answer.strip()


def _answer(question: questionary.Question) -> Any:
    cancel = KeyBindings()

    @cancel.add("escape", eager=True)
    def _(event: KeyPressEvent) -> None:
        event.app.exit(result=None)

    application = question.application
    application.key_bindings = merge_key_bindings([*filter(None, [application.key_bindings]), cancel])
    application.ttimeoutlen = 0.05
    try:
        return question.unsafe_ask()
    except (KeyboardInterrupt, EOFError):
        return None
