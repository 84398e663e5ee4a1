"""The labelled programs of a data file."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from rebut import InputError


@dataclass(frozen=True)
class Program:
    name: str
    code: str
    """All that a seat is shown."""
    buggy: bool
    examples: str = ""
    """The docstring's examples as a test to append, where the data has them."""

    @property
    def key(self) -> str:
        return sha256(json.dumps([self.name, self.code, self.buggy]).encode()).hexdigest()[:16]


def load(file: Path, rows: slice) -> list[Program]:
    try:
        lines = json_lines(file)
    except (OSError, UnicodeError) as error:
        raise InputError(f"{file} cannot be read: {error}. Give a file of JSON lines.") from None
    programs: list[Program] = []
    for number, line in lines[rows]:
        try:
            programs += _programs(json.loads(line), f"line {number}")
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{file}, line {number}: {error!r}. --help describes the format.") from None
    if not programs:
        raise InputError(f"{file} has {len(lines)} rows, and none is chosen. Check --skip and --take.")
    return programs


def json_lines(file: Path) -> list[tuple[int, str]]:
    data = file.read_bytes()
    lines = data.decode(json.detect_encoding(data)).split("\n")
    return [(number, line) for number, line in enumerate(lines, 1) if line.strip()]


def _programs(row: dict[str, Any], unnamed: str) -> Iterator[Program]:
    name, examples = str(row.get("task_id", unnamed)), row.get("example_test") or ""
    if "canonical_solution" in row:
        yield Program(name, row["prompt"] + row["buggy_solution"], True, examples)
        yield Program(name, row["prompt"] + row["canonical_solution"], False, examples)
    elif isinstance(row["code"], str) and isinstance(row["buggy"], bool):
        yield Program(name, row["code"], row["buggy"], examples)
    else:
        raise TypeError("code must be text, and buggy true or false")
