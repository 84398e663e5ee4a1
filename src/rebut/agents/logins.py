"""Where any agent may keep a login. The sandbox hides these from every run, and from every other agent."""

import os
import tomllib
from contextlib import suppress
from pathlib import Path

from rebut.agents import cli
from rebut.agents.acp.places import LOGINS
from rebut.config import MAX_CONFIG_BYTES, user_file
from rebut.errors import InputError
from rebut.text.decoding import read_text


def logins() -> list[Path]:
    groups = (*(cli.named(name).logins for name in cli.NAMES), *LOGINS.values())
    return [
        *(path for group in groups for place in group for path in (place.usual, place.path)),
        *_of_slots(),
    ]


def from_home(path: str) -> Path:
    """A path in a slot's `login`."""
    return Path.home() / os.path.expanduser(path)  # noqa: PTH111  (Path's own raises on an unknown user.)


def _of_slots() -> list[Path]:
    # A file that cannot be read is reported where the config is loaded, before any seat runs.
    with suppress(InputError, ValueError, AttributeError, TypeError, RecursionError):
        if (file := user_file()).exists():
            slots = tomllib.loads(read_text(file, limit=MAX_CONFIG_BYTES)).get("slots", {}).values()
            return [
                from_home(path) for slot in slots if isinstance(slot, dict) for path in slot.get("login", ())
            ]
    return []
