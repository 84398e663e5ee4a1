"""Edits gathered in memory, so that all of them reach the user's files or none does."""

import posixpath
from collections.abc import Sequence

from rebut.core.evidence import Replacement
from rebut.errors import InputError, RebutError
from rebut.git import disk
from rebut.git.frozen import Trees
from rebut.git.objects import FILE
from rebut.git.reverting import Revert
from rebut.sandbox.files import is_protected
from rebut.text.editing import TextFile


class Draft:
    def __init__(self, trees: Trees) -> None:
        self._trees = trees
        self._found: dict[str, disk.File | None] = {}
        self.files: dict[str, TextFile] = {}

    def replace(self, edits: Sequence[Replacement]) -> None:
        """Makes all of one fix's edits, or raises and makes none."""
        files = dict(self.files)
        for edit in edits:
            path = posixpath.normpath(edit.path)
            file = files.get(path) or self._read(path)
            if edit.old in edit.new and edit.new in file.text:
                raise InputError(f"{path} holds it already.")
            if edit.why_unfit(file.text):
                raise InputError(f"the lines that it replaces have changed in {path}.")
            files[path] = file.replace(edit.old, edit.new)
        self.files = files

    def is_vacant(self, path: str) -> bool:
        return path not in self.files and not (self._trees.root / path).exists()

    def save(self) -> tuple[str, str]:
        """Two trees of only the edited files: before, and after."""
        before = {path: file for path in self.files if (file := self._found[path])}
        after = {
            path: (before[path][0] if path in before else FILE, edited.data)
            for path, edited in self.files.items()
        }
        return self._trees.save(before), self._trees.save(after)

    def _read(self, path: str) -> TextFile:
        place = self._trees.root / path
        if not disk.belongs(path) or is_protected(path) or place.resolve() != place or place.is_dir():
            raise InputError(f"{path} is not a plain file of the project.")
        file = self._found.setdefault(path, disk.reader(self._trees.root)(path))
        return TextFile.of(path, file[1] if file else b"")


def write(trees: Trees, before: str, after: str) -> None:
    plan = Revert.of(trees, [(after, before)])
    if plan.conflicts:
        raise InputError(f"{', '.join(sorted(plan.conflicts))} changed just now. Run the command again.")
    try:
        plan.apply()
    except RebutError as error:
        Revert.of(trees, [(before, after)]).apply()
        raise RebutError(f"No fix was applied. {str(error).replace('put back', 'written')}") from None
