"""Options that save a document. None replaces a file that rebut did not write."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import click

from rebut.errors import InputError
from rebut.files import write_atomically, writing

FILE = click.Path(dir_okay=False, readable=False, allow_dash=True)

# How each kind of document starts, in every release.
_STARTS = {
    "--html": rb"<!doctype html>.*? \xc2\xb7 rebut</title>",
    "--sarif": rb'\{.*?"driver":\s*\{\s*"name":\s*"rebut"',
    "--rdjson": rb'\{\s*"source":\s*\{\s*"name":\s*"rebut"',
}
_START_BYTES = 20_000


@dataclass(frozen=True)
class Output:
    option: str
    name: str

    @property
    def path(self) -> Path | None:
        """None for stdout."""
        return None if self.name == "-" else Path(os.path.realpath(self.name))

    def check(self) -> None:
        if not self.path or not os.path.lexists(self.path):
            return
        with writing(self.path):
            if self.path.is_file():
                with self.path.open("rb") as file:
                    start = file.read(_START_BYTES)
                # An empty file is what `mktemp` makes.
                if not start or re.match(_STARTS[self.option], start, re.DOTALL):
                    return
        raise InputError(
            f"{self.name} exists, and {self.option} did not write it. Name another file, or - for stdout."
        )

    def save(self, text: str) -> None:
        self.check()
        if self.path:
            write_atomically(self.path, text)
        else:
            click.echo(text.encode(errors="replace"), nl=False)


def outputs(as_json: bool, **names: str | None) -> dict[str, Output]:
    """Those that were given, by option. They are checked at once, before any work is paid for."""
    found: dict[str, Output] = {}
    taken: dict[Path | None, str] = {None: "--json"} if as_json else {}
    for key, name in names.items():
        if name is None:
            continue
        if not name.strip():
            raise InputError(f"--{key} needs a file's name, or - for stdout.")
        output = found[key] = Output(f"--{key}", name)
        if (other := taken.setdefault(output.path, output.option)) != output.option:
            raise InputError(
                f"{other} and --{key} both write to {output.path or 'stdout'}. Name another file."
            )
        output.check()
    return found
