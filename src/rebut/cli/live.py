"""A debate as it happens: turns as they land, and on a terminal a status line under them."""

import sys
import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import click

from rebut.cli.output import command, seat_flag, styled
from rebut.core.debate import Debate
from rebut.core.events import Resumed
from rebut.core.quoting import one_line, printable
from rebut.watcher import Watcher

if TYPE_CHECKING:
    from rich.live import Live
    from rich.spinner import Spinner


class LiveView(Watcher):
    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._began = time.monotonic()

        self._shown = 0
        self._doing = ""
        self._tokens = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "_live" in vars(self):
            self._live.stop()

    def note(self, text: str) -> None:
        self._print(one_line(text))

    def begin(self, debate: Debate, root: Path) -> None:
        self._began = time.monotonic()
        if debate.every(Resumed):
            self._shown = len(debate.events)
            self._print(f"Resuming {debate.id} after {len(debate.turns)} turns.\n")
        self.update(debate)
        for seat in debate.seats.values():
            if seat.is_open and not debate.closed:
                wait = command(root, "wait", debate.id, *seat_flag(seat.name))
                self._print(f"The seat {seat.name} is open. To take it, run:\n  {wait}\n", wrap=False)

    def update(self, debate: Debate) -> None:
        for text in filter(None, map(debate.describe, debate.events[self._shown :])):
            self._print(text + "\n")
        self._shown, self._tokens = len(debate.events), debate.usage().tokens
        speaking = ", ".join(due.seat for due in debate.due)
        stage = debate.chore.stage if debate.chore else debate.stage
        doing = "closing" if debate.closed else f"{stage}: {speaking} to speak" if speaking else stage
        if self._on_terminal:
            self._doing = doing
            self._live.refresh()
        elif doing != self._doing:
            self._doing = doing
            self._print(f"[{self._status()}]")

    def _status(self) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self._began), 60)
        tokens = f" · {self._tokens:,} tokens" if self._tokens else ""
        return one_line(f"{self._doing} · {minutes}:{seconds:02}{tokens}")

    def _print(self, text: str, *, wrap: bool = True) -> None:
        shown = styled(text) if self._on_terminal and wrap else printable(text)
        if "_live" in vars(self):
            from rich.text import Text

            self._live.console.print(Text.from_ansi(shown), soft_wrap=True)
        else:
            click.echo(shown, err=True)

    @cached_property
    def _live(self) -> "Live":
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("dots", style="cyan")

        def status_line() -> "Spinner":
            spinner.text = Text(self._status(), style="dim")
            return spinner

        live = Live(console=Console(stderr=True), get_renderable=status_line, transient=True)
        live.start()
        return live
