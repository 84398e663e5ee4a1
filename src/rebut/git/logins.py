"""Where each agent keeps its login. The sandbox hides these from every run, and from every other agent."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rebut.errors import InputError
from rebut.text.decoding import read_text


@dataclass(frozen=True)
class Place:
    """`~/folder/inside`, or `$moved_by/inside` where that variable is set."""

    folder: str
    moved_by: str = ""
    inside: str = ""

    @property
    def usual(self) -> Path:
        return Path.home() / self.folder / self.inside

    @property
    def path(self) -> Path:
        moved = os.environ.get(self.moved_by)
        return Path(moved, self.inside) if moved else self.usual


# Each of these has a module of its name in `agents/cli`.
_CLI_LOGINS = {
    "claude": (Place(".claude", "CLAUDE_CONFIG_DIR"), Place(".claude.json")),
    "codex": (Place(".codex", "CODEX_HOME"),),
    "gemini": (Place("", "GEMINI_CLI_HOME", ".gemini"),),
    "opencode": (
        Place(".config", "XDG_CONFIG_HOME", "opencode"),
        Place(".local/share", "XDG_DATA_HOME", "opencode"),
    ),
}
AGENT_CLIS = tuple(_CLI_LOGINS)

# A table, because a rule such as `~/.PROGRAM` would open `~/.ssh` to `acp:ssh HOST AGENT`.
LOGINS: Mapping[str, Sequence[Place]] = {
    **_CLI_LOGINS,
    "copilot": (Place(".copilot", "COPILOT_HOME"),),
    "cursor-agent": (Place(".cursor"), Place(".config", "XDG_CONFIG_HOME", "cursor")),
    "goose": (
        Place(".config", "XDG_CONFIG_HOME", "goose"),
        Place(".local/share", "XDG_DATA_HOME", "goose"),
        Place(".local/state", "XDG_STATE_HOME", "goose"),
    ),
    "kimi": (Place(".kimi", "KIMI_SHARE_DIR"),),
    "qwen": (Place(".qwen", "QWEN_HOME"),),
}


def all_logins() -> list[Path]:
    """Of the known agents and of the user's slots. A login that was moved may also be in its usual place."""
    known = (path for places in LOGINS.values() for place in places for path in (place.usual, place.path))
    return [*known, *_slot_logins()]


def login_paths(program: str) -> list[Path]:
    """Where `program` reads and writes its login now. Empty for an unknown program."""
    return [place.path for place in LOGINS.get(program, ())]


def from_home(path: str) -> Path:
    """A path in a slot's `login`."""
    return Path.home() / os.path.expanduser(path)  # noqa: PTH111  (Path's own raises on an unknown user.)


def user_file() -> Path:
    """The user's own `rebut.toml`, the only one whose slots may name a login."""
    from platformdirs import user_config_path

    return user_config_path("rebut") / "rebut.toml"


def _slot_logins() -> list[Path]:
    # Loading the config reports a file that cannot be read, before any seat runs.
    with suppress(InputError, ValueError, AttributeError, TypeError, RecursionError):
        if (file := user_file()).exists():
            slots = tomllib.loads(read_text(file)).get("slots", {}).values()
            return [
                from_home(path) for slot in slots if isinstance(slot, dict) for path in slot.get("login", ())
            ]
    return []
