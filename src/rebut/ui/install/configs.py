"""Changing one setting of another program's config. Every other byte of the file stays."""

import codecs
import json
import os
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import tomlkit
from tomlkit.exceptions import TOMLKitError

from rebut.errors import InputError, RebutError
from rebut.files import write_atomically, writing
from rebut.text.decoding import read_text

PRIVATE = 0o600


@dataclass(frozen=True)
class Change:
    path: Path
    text: str | None
    """All that the file will hold; None deletes it."""
    what: str
    """In words. Never the user's own settings, which can hold keys."""
    mode: int = PRIVATE
    """For a file that is new."""

    def check(self) -> None:
        real = self._real
        folder = next(parent for parent in real.parents if os.path.lexists(parent))
        if not (folder.is_dir() and os.access(folder, os.W_OK)) or (
            real.exists() and not os.access(real, os.W_OK)
        ):
            raise RebutError(
                f"{self.path} cannot be written, so nothing was changed. Check its permissions and those of "
                f"{folder}, or make the changes that --dry-run shows by hand."
            )

    def apply(self) -> None:
        real = self._real
        if self.text is not None:
            mode = stat.S_IMODE(real.stat().st_mode) if real.exists() else self.mode
            write_atomically(real, self.text, mode=mode)
            return
        with writing(self.path):
            self.path.unlink()
        with suppress(OSError):  # Only an empty folder goes.
            if self.path.parent != Path.home():
                self.path.parent.rmdir()

    @property
    def _real(self) -> Path:
        """A config is often a link into a repository of dotfiles, and must stay one."""
        return Path(os.path.realpath(self.path))


MAX_CONFIG_BYTES = 200_000_000
"""Claude Code keeps its history in its config."""

Keys = tuple[str, ...]
Table = dict[str, Any]

_KINDS: dict[type, str] = {dict: "a table of settings", list: "a list", str: "text"}
_KEY = re.compile(r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^="'#])+=""")
_CLOSER = re.compile(r"""[]}]|"{3}|'{3}""")


class Config(ABC):
    language: ClassVar[str]
    empty: ClassVar[str]

    def __init__(self, path: Path) -> None:
        self.path = path
        self._before = self._text = read_text(path, limit=MAX_CONFIG_BYTES) if path.exists() else ""
        try:
            self._data = self._parse(self._text) if self._text.strip() else {}
        except (ValueError, TOMLKitError, RecursionError) as error:
            raise self._unusable(f"it is not valid {self.language} ({error})") from None
        if not isinstance(self._data, dict):
            raise self._unusable(f"its content is not {_KINDS[dict]}")

    def get(self, keys: Keys, kind: type = dict) -> Any:
        """The setting, which must be of this kind; None where there is none."""
        holder = self.get(keys[:-1]) if keys[:-1] else self._data
        value = (holder or {}).get(keys[-1])
        if value is not None and not isinstance(value, kind):
            raise self._unusable(f"{'.'.join(keys)} is not {_KINDS[kind]}")
        return value

    def put(self, keys: Keys, value: object) -> None:
        """None removes the setting, and the tables that this empties."""
        if self.get(keys, object) != value:
            self._data = _with(self._data, keys, value)
            self._text = self._written(keys, value)

    def changes(self, what: str) -> list[Change]:
        if self._text == self._before:
            return []
        if not self._text.strip() and not self.path.is_symlink():
            return [Change(self.path, None, what)]
        # It is always saved as UTF-8, since that is all that the agents read.
        raw = self.path.read_bytes() if self.path.exists() else b""
        text = self._text or self.empty
        mark = "\ufeff" if raw.startswith(codecs.BOM_UTF8) else ""
        return [Change(self.path, mark + text.replace("\n", "\r\n" if b"\r\n" in raw else "\n"), what)]

    def _unusable(self, why: str) -> InputError:
        return InputError(f"Cannot change {self.path}: {why}. Nothing was changed. Fix it, and try again.")

    @abstractmethod
    def shown(self, keys: Keys, value: object) -> str:
        """One setting, as it would stand in this file."""

    @abstractmethod
    def _parse(self, text: str) -> Table: ...

    @abstractmethod
    def _written(self, keys: Keys, value: object) -> str:
        """The file's text with one setting changed; blank if nothing is left."""


class JsonConfig(Config):
    language = "JSON"
    empty = "{}\n"

    def shown(self, keys: Keys, value: object) -> str:
        return f"{'.'.join(keys)}: {json.dumps(value, ensure_ascii=False)}"

    def _parse(self, text: str) -> Table:
        data: Table = json.loads(text)
        return data

    def _written(self, keys: Keys, value: object) -> str:
        if not self._data:
            return ""
        indent = re.search(r'\n([ \t]+)"', self._before)
        text = json.dumps(self._data, indent=indent[1] if indent else 2, ensure_ascii=False)
        # JavaScript cuts strings in the middle of a surrogate pair, which only an escape can hold.
        text = text.encode(errors="backslashreplace").decode()
        return text + ("" if self._before.endswith("}") else "\n")


class TomlConfig(Config):
    """Edited as lines: tomlkit counts a comment to the table above it, and would delete the two together."""

    language = "TOML"
    empty = ""

    def shown(self, keys: Keys, value: object) -> str:
        return tomlkit.dumps(_with({}, keys, value)).strip()

    def _parse(self, text: str) -> Table:
        return _toml(text)

    def _written(self, keys: Keys, value: object) -> str:
        text, enclosed = "", False
        for place, is_header, lines in _statements(self._text):
            if place[: len(keys)] == keys:
                text = text.removesuffix("\n") if f"\n{text}".endswith("\n\n") else text  # And its gap.
            else:
                text += lines
                enclosed |= bool(place) and not is_header and keys[: len(place)] == place
        if enclosed:
            return self._written_inline(keys, value)
        if value is None:
            return text
        gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
        return f"{text}{gap}{self.shown(keys, value)}\n"

    def _written_inline(self, keys: Keys, value: object) -> str:
        holder: Any = (document := tomlkit.parse(self._text))
        for key in keys[:-1]:
            holder = holder[key]
        if value is None:
            del holder[keys[-1]]
        else:
            holder[keys[-1]] = value
        return document.as_string()


def _with(table: Table, keys: Keys, value: object) -> Table:
    first, rest = keys[0], keys[1:]
    inner = _with(table.get(first) or {}, rest, value) or None if rest else value
    return {k: v for k, v in table.items() if k != first} if inner is None else table | {first: inner}


def _toml(text: str) -> Table:
    # Codex reads TOML 1.1, which tomllib does not.
    return tomlkit.parse(text).unwrap()


def _statements(text: str) -> Iterator[tuple[Keys, bool, str]]:
    """For each statement of valid TOML: the keys that it sets, whether it is a header, and its lines."""
    table: Keys = ()
    lines = ""
    for line in re.findall(r".*\n|.+", text):
        may_end = not lines or _CLOSER.search(line)
        lines += line
        if not (may_end and _is_whole(lines)):
            continue
        if lines.lstrip().startswith("["):
            yield (table := _keys(lines)), True, lines
        elif key := _KEY.match(lines):
            yield (*table, *_keys(f"{key[0]}0")), False, lines
        else:
            yield (), False, lines
        lines = ""


def _is_whole(statement: str) -> bool:
    try:
        _toml(statement)
    except TOMLKitError:
        return False
    return True


def _keys(statement: str) -> Keys:
    keys, inner = [], _toml(statement)
    while isinstance(inner, dict) and inner:
        ((key, inner),) = inner.items()
        keys.append(key)
    return tuple(keys)
