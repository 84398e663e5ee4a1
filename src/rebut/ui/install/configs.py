"""Changing one setting of another program's config. Every other byte of the file stays."""

import json
import os
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError

from rebut.errors import InputError, RebutError
from rebut.files import write_atomically, writing
from rebut.text.decoding import read_text
from rebut.text.editing import Splice, TextFile

PRIVATE = 0o600
MAX_CONFIG_BYTES = 200_000_000
"""Claude Code keeps its history in its config."""

Keys = tuple[str, ...]
Table = dict[str, Any]

_KINDS: dict[type, str] = {dict: "a table of settings", list: "a list", str: "text"}
_JSON_KEY = re.compile(r'\s*,?\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_TOML_KEY = re.compile(r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^="'#])+=""")
_TOML_CLOSER = re.compile(r"""[]}]|"{3}|'{3}""")


@dataclass(frozen=True)
class Change:
    path: Path
    content: str | bytes | None
    """All that the file will hold; None deletes the file."""
    what: str
    """A description and not a diff, whose context could show the user's API keys."""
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
        if self.content is not None:
            mode = stat.S_IMODE(real.stat().st_mode) if real.exists() else self.mode
            write_atomically(real, self.content, mode=mode)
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


class Config(ABC):
    language: ClassVar[str]
    empty: ClassVar[str]

    def __init__(self, path: Path) -> None:
        self.path = path
        text = read_text(path, limit=MAX_CONFIG_BYTES) if path.exists() else ""
        file = TextFile.of(str(path), path.read_bytes()) if path.exists() else TextFile(str(path))
        self._before = self._file = file
        try:
            self._data = self.parse(text) if text.strip() else {}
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
            self._data = _with_setting(self._data, keys, value)
            if not self._file.text.strip():
                self._file = self._file.rewrite(self.empty)
            self._file = self.edit(self._file, keys, value)

    def changes(self, what: str) -> list[Change]:
        if self._file == self._before:
            return []
        is_empty = self._file.text.strip() == self.empty.strip()
        return [Change(self.path, None if is_empty and not self.path.is_symlink() else self._file.data, what)]

    def _unusable(self, why: str) -> InputError:
        return InputError(f"Cannot change {self.path}: {why}. Nothing was changed. Fix it, and try again.")

    @abstractmethod
    def shown(self, keys: Keys, value: object) -> str:
        """One setting, as it would stand in this file."""

    @abstractmethod
    def parse(self, text: str) -> Any: ...

    @abstractmethod
    def edit(self, file: TextFile, keys: Keys, value: object) -> TextFile:
        """The file with one setting changed, or with None removed."""


class JsonConfig(Config):
    language = "JSON"
    empty = "{}\n"

    def shown(self, keys: Keys, value: object) -> str:
        return f"{'.'.join(keys)}: {json.dumps(value, ensure_ascii=False)}"

    def parse(self, text: str) -> Any:
        return json.loads(text)

    def edit(self, file: TextFile, keys: Keys, value: object) -> TextFile:
        # Of duplicate keys the last counts, so removing one can uncover another.
        while splice := _json_splice(file.text, file.text.index("{"), self._data, keys):
            file = file.splice([splice])
            if value is not None:
                break
        return file


class TomlConfig(Config):
    """Edited as lines: tomlkit counts a comment to the table above it, and would delete the two together."""

    language = "TOML"
    empty = ""

    def shown(self, keys: Keys, value: object) -> str:
        return tomlkit.dumps(_with_setting({}, keys, value)).strip()

    def parse(self, text: str) -> Any:
        return _parse_toml(text)

    def edit(self, file: TextFile, keys: Keys, value: object) -> TextFile:
        text = ""
        for path, is_header, lines in _statements(file.text):
            if path[: len(keys)] == keys:
                text = text.removesuffix("\n") if f"\n{text}".endswith("\n\n") else text  # The gap above.
            elif path and not is_header and keys[: len(path)] == path:
                return file.rewrite(_edit_inline_table(file.text, keys, value))
            else:
                text += lines
        if value is None:
            return file.rewrite(text)
        gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
        return file.rewrite(f"{text}{gap}{self.shown(keys, value)}\n")


def path_from_env(variable: str) -> Path | None:
    return Path(value).expanduser().absolute() if (value := os.environ.get(variable)) else None


def _with_setting(table: Table, keys: Keys, value: object) -> Table:
    first, rest = keys[0], keys[1:]
    inner = _with_setting(table.get(first) or {}, rest, value) or None if rest else value
    return {k: v for k, v in table.items() if k != first} if inner is None else table | {first: inner}


class _Member(NamedTuple):
    key: str
    start: int
    """Just after the previous member, or after the opening brace."""
    value_start: int
    end: int


def _members(text: str, brace: int) -> Iterator[_Member]:
    end = brace + 1
    while key := _JSON_KEY.match(text, end):
        _, end = json.JSONDecoder().raw_decode(text, key.end())
        yield _Member(json.loads(key[1]), key.start(), key.end(), end)


def _json_splice(text: str, brace: int, wanted: Table, keys: Keys, depth: int = 1) -> Splice | None:
    """The edit after which the object that opens at `brace` agrees with `wanted` at `keys`."""
    members, value = list(_members(text, brace)), wanted.get(keys[0])
    member = next((member for member in reversed(members) if member.key == keys[0]), None)
    close = text.index("}", members[-1].end if members else brace)
    indent = found[1] if (found := re.search(r'\n([ \t]+)"', text)) else "  "

    def dumped(*, on_one_line: bool) -> str:
        written = json.dumps(value, indent=None if on_one_line else indent, ensure_ascii=False)
        # JavaScript cuts strings in the middle of a surrogate pair, which only an escape can hold.
        return written.encode(errors="backslashreplace").decode().replace("\n", "\n" + indent * depth)

    if value is None:
        if member and member is members[0]:
            return Splice(member.start, text.index(",", member.end) + 1 if members[1:] else close, "")
        return member and Splice(member.start, member.end, "")
    if member:
        old = text[member.value_start : member.end]
        if keys[1:] and old.startswith("{"):
            return _json_splice(text, member.value_start, value, keys[1:], depth + 1)
        return Splice(member.value_start, member.end, dumped(on_one_line="\n" not in old))
    on_one_line = bool(members) and "\n" not in text[brace:close]
    margin = " " if on_one_line else "\n" + indent * depth
    new = f"{margin}{json.dumps(keys[0])}: {dumped(on_one_line=on_one_line)}"
    if members:
        return Splice(members[-1].end, members[-1].end, f",{new}")
    return Splice(brace + 1, close, new + margin.removesuffix(indent))


def _edit_inline_table(text: str, keys: Keys, value: object) -> str:
    holder: Any = (document := tomlkit.parse(text))
    for key in keys[:-1]:
        holder = holder[key]
    if value is None:
        del holder[keys[-1]]
    else:
        holder[keys[-1]] = value
    return document.as_string()


def _parse_toml(text: str) -> Table:
    # Codex reads TOML 1.1, which tomllib does not.
    return tomlkit.parse(text).unwrap()


def _statements(text: str) -> Iterator[tuple[Keys, bool, str]]:
    """For each statement of valid TOML: the keys that it sets, whether it is a header, and its lines."""
    table: Keys = ()
    lines = ""
    for line in re.findall(r".*\n|.+", text):
        may_end = not lines or _TOML_CLOSER.search(line)
        lines += line
        if not (may_end and _is_complete(lines)):
            continue
        if lines.lstrip().startswith("["):
            yield (table := _key_path(lines)), True, lines
        elif key := _TOML_KEY.match(lines):
            yield (*table, *_key_path(f"{key[0]}0")), False, lines
        else:
            yield (), False, lines
        lines = ""


def _is_complete(statement: str) -> bool:
    try:
        _parse_toml(statement)
    except TOMLKitError:
        return False
    return True


def _key_path(statement: str) -> Keys:
    keys, inner = [], _parse_toml(statement)
    while isinstance(inner, dict) and inner:
        ((key, inner),) = inner.items()
        keys.append(key)
    return tuple(keys)
