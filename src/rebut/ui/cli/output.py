"""Results go to stdout, and everything else to stderr."""

import json
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from rebut.engine.format import format_named, formats
from rebut.text.quoting import one_line, printable
from rebut.ui.cli.styling import styled

if TYPE_CHECKING:
    from rebut.engine.result import Listing, Result

NONE_YET = "No debates here yet. Start one with `rebut pair`, `rebut verify` or `rebut duel DOC`."
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan", "#": "yellow"}


def on_terminal() -> bool:
    """Whether a person is there to answer a question."""
    return sys.stdin.isatty() and sys.stdout.isatty()


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2 if sys.stdout.isatty() else None))


def fail(message: str, status: int) -> NoReturn:
    click.echo(f"{click.style('rebut:', fg='red')} {printable(message)}", err=True)
    if "--json" in sys.argv:
        with suppress(OSError):
            print_json({"error": message})
    sys.exit(status)


def print_text(text: str, *, paged: bool = False) -> None:
    if not sys.stdout.isatty():
        click.echo(printable(text))
    elif (shown := styled(text, sys.stdout)).count("\n") >= shutil.get_terminal_size().lines - 1 and paged:
        click.echo_via_pager(shown)
    else:
        click.echo(shown)


def print_diff(text: str) -> None:
    text = printable(text)
    if not sys.stdout.isatty():
        return click.echo(text, nl=False)
    lines = [click.style(row, fg=_DIFF_COLOURS.get(row[:1])) for row in text.split("\n")[:-1]]
    is_long = len(lines) >= shutil.get_terminal_size().lines - 1
    return (click.echo_via_pager if is_long else click.echo)("\n".join(lines))


def line(listing: "Listing") -> str:
    # A debate of a format that only a newer rebut has is still listed.
    format = formats().get(listing.format)
    columns = format.columns(listing) if format else (listing.format, listing.status)
    return one_line(f"{listing.id} — {' | '.join(columns)} | {listing.created[:16].replace('T', ' ')}")


def print_debate(result: "Result") -> None:
    next_step = format_named(result.format).next_step(result)
    print_text("\n\n".join(filter(None, (result.text, unfinished(result), next_step))), paged=True)


def finish(result: "Result", *, as_json: bool, detached: bool = False) -> int:
    """Print how a debate ended or stopped, and give the exit status."""
    from rebut.web.server import card_url

    goes_on = detached and result.status != "complete"
    url = card_url(result.root, result.id)
    page = f"Page: {url} (served by `rebut watch {result.id}`)"
    if as_json:
        print_json(result.to_json() | {"card_url": url})
    elif goes_on:
        print_text(f"{result.id} is under way. Follow it with `rebut show {result.id}`.\n{page}")
    else:
        print_text("\n\n".join(filter(None, (page, unfinished(result), result.conclusion))))
    return 0 if goes_on else result.exit_status


def unfinished(result: "Result") -> str:
    if result.status == "complete":
        return ""
    if result.status != "interrupted":
        return f"{result.id} is {result.status}."
    why = one_line(result.reason or "Its runner is gone.")
    return f"Interrupted: {why}\nNo accepted turn is lost. Go on with `rebut continue {result.id} --resume`."


def command(root: str | Path, *words: str) -> str:
    """A rebut command line that works from any folder, and whatever is on the PATH."""
    script = Path(sys.argv[0]).absolute()
    program = [str(script)] if script.name == "rebut" else [sys.executable, "-m", "rebut"]
    return shlex.join([*program, "-C", str(root), *words])


def seat_flag(name: str) -> list[str]:
    return [f"--as={name}"] if name.startswith("-") else ["--as", name]
