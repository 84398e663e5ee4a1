"""Edits gathered in memory, so that all of them reach the user's files or none does."""

import posixpath
from collections.abc import Sequence
from contextlib import suppress

from rebut.core.replacements import Replacement, applied, why_not
from rebut.errors import InputError, RebutError
from rebut.sandbox.files import is_protected
from rebut.trees import disk
from rebut.trees.frozen import Trees
from rebut.trees.objects import FILE
from rebut.trees.reverting import Revert
from rebut.trees.text import decode, encoding_of


class Draft:
    def __init__(self, trees: Trees) -> None:
        self._trees = trees
        self._found: dict[str, disk.File | None] = {}
        self.texts: dict[str, str] = {}
        """Each edited file as seats read text, whatever its encoding and line ends."""

    def replace(self, edits: Sequence[Replacement]) -> None:
        """Makes all of one fix's edits, or raises and makes none."""
        texts = dict(self.texts)
        for edit in edits:
            path = posixpath.normpath(edit.path)
            text = texts[path] if path in texts else self._read(path)
            if edit.old in edit.new and edit.new in text:
                raise InputError(f"{path} holds it already.")
            if why_not(edit, text):
                raise InputError(f"the lines that it replaces have changed in {path}.")
            texts[path] = applied(edit, text)
            self._encoded(path, texts[path])
        self.texts = texts

    def is_vacant(self, path: str) -> bool:
        return path not in self.texts and not (self._trees.root / path).exists()

    def save(self) -> tuple[str, str]:
        """Two trees of only the edited files: before, and after."""
        before = {path: file for path in self.texts if (file := self._found[path])}
        after = {
            path: (before[path][0] if path in before else FILE, self._encoded(path, text))
            for path, text in self.texts.items()
        }
        return self._trees.save(before), self._trees.save(after)

    def _read(self, path: str) -> str:
        place = self._trees.root / path
        if not disk.belongs(path) or is_protected(path) or place.resolve() != place or place.is_dir():
            raise InputError(f"{path} is not a plain file of the project.")
        file = self._found.setdefault(path, disk.reader(self._trees.root)(path))
        if (text := decode(file[1]) if file else "") is None:
            raise InputError(f"{path} is not a text file.")
        return text

    def _encoded(self, path: str, text: str) -> bytes:
        if not (file := self._found[path]):
            return text.encode(errors="replace")
        encoding = encoding_of(file[1]) or "utf-8"
        with suppress(UnicodeError):
            old = file[1].decode(encoding)
            if old.encode(encoding) == file[1]:
                return _in_the_manner_of(old, text).encode(encoding)
        raise InputError(f"it cannot be written in the encoding of {path}, {encoding}.")


def write(trees: Trees, before: str, after: str) -> None:
    plan = Revert.of(trees, [(after, before)])
    if plan.conflicts:
        raise InputError(f"{', '.join(sorted(plan.conflicts))} changed just now. Run the command again.")
    try:
        plan.apply()
    except RebutError as error:
        Revert.of(trees, [(before, after)]).apply()
        raise RebutError(f"No fix was applied. {str(error).replace('put back', 'written')}") from None


def _in_the_manner_of(old: str, text: str) -> str:
    """With the old text's byte order mark, and the line end of each line that stays."""
    mark = "\ufeff" * old.startswith("\ufeff")
    ends: dict[str, list[str]] = {}
    for line in reversed(old.removeprefix(mark).split("\n")[:-1]):
        ends.setdefault(line.removesuffix("\r"), []).append("\r\n" if line.endswith("\r") else "\n")
    usual = "\r\n" if old.count("\r\n") * 2 > old.count("\n") else "\n"
    *whole, last = text.split("\n")
    return mark + "".join(line + (ends.get(line) or [usual]).pop() for line in whole) + last
