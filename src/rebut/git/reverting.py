"""Taking edits back out of the working files, and keeping whatever else has changed in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from rebut.errors import RebutError
from rebut.git import GitError, disk, git, submodules
from rebut.git.disk import File
from rebut.git.frozen import Trees
from rebut.git.objects import LINK, SUBMODULE


@dataclass
class Revert:
    """A plan. Nothing is written until `apply`."""

    trees: Trees
    found: dict[str, File | None] = field(default_factory=dict)
    wanted: dict[str, File | None] = field(default_factory=dict)
    conflicts: set[str] = field(default_factory=set)
    """Files whose later changes cannot be kept. `apply` overwrites those."""

    @classmethod
    def of(cls, trees: Trees, spans: Sequence[tuple[str, str]]) -> "Revert":
        """Each span is the trees before and after an edit, oldest first."""
        plan = cls(trees)
        for before, after in reversed(spans):
            for path, old, new in _differences(trees, before, after):
                plan._take_back(path, old, new)
        for path in [path for path in plan.paths if plan.wanted[path]]:
            # A file that now stands where a folder must come back.
            for parent in map(str, PurePosixPath(path).parents[:-1]):
                if plan._present(parent):
                    plan.wanted[parent] = None
                    plan.conflicts.add(parent)
        return plan

    @property
    def paths(self) -> list[str]:
        return sorted(path for path, file in self.wanted.items() if file != self.found[path])

    def save(self) -> tuple[str, str]:
        """The span of this very revert, by which it can be reverted in its turn."""
        before, after = (
            self.trees.save({path: file for path in self.paths if (file := side[path])})
            for side in (self.found, self.wanted)
        )
        return before, after

    def apply(self) -> list[str]:
        """Gives the paths that it changed."""
        rules = [path for path in self.paths if PurePosixPath(path).name == ".gitignore"]
        try:
            self._write(rules)
            # A file is also new to a tree when an edit stopped it being ignored, and that one is the user's.
            users = set(self.trees.ignored([path for path in self.paths if not self.wanted[path]]))
            self._write([path for path in self.paths if path not in users and path not in rules])
        except OSError as error:
            place = error.filename2 or error.filename
            raise RebutError(
                f"{place} cannot be put back: {error.strerror}. Move it and try again."
            ) from None
        return [path for path in self.paths if path not in users]

    def _write(self, paths: Sequence[str]) -> None:
        disk.remove(self.trees.root, [path for path in paths if not self.wanted[path]])
        for path in paths:
            if file := self.wanted[path]:
                disk.put(self.trees.root, path, *file)

    def _present(self, path: str) -> File | None:
        if path not in self.wanted:
            self.wanted[path] = self.found[path] = disk.reader(self.trees.root)(path)
        return self.wanted[path]

    def _take_back(self, path: str, old: File | None, new: File | None) -> None:
        now = self._present(path)
        if now in (old, new):
            self.wanted[path] = old
        elif now and old and new and (data := _merged(now, new, old)) is not None:
            self.wanted[path] = (old[0] if now[0] == new[0] else now[0], data)
        else:
            self.wanted[path] = old
            self.conflicts.add(path)


def _differences(trees: Trees, before: str, after: str) -> Iterator[tuple[str, File | None, File | None]]:
    paths = sorted({path for path, _ in trees.nodes(before).items() ^ trees.nodes(after).items()})
    old, new = (
        {path: (trees.nodes(tree)[path].mode, data) for path, data in trees.read_many(tree, paths).items()}
        for tree in (before, after)
    )
    was, now = trees.nodes(before), trees.nodes(after)
    inner = [path for path in paths if path in was and was[path].mode == SUBMODULE]
    # The files of a submodule that has lost its `.git` seem new, and are not.
    folders = tuple(f"{path}/" for path in inner)
    for path in paths:
        if (path in old or path in new) and not path.startswith(folders):
            yield path, old.get(path), new.get(path)
    for path in inner:
        later = now[path].digest if path in now and now[path].mode == SUBMODULE else ""
        found = submodules.differences(trees.objects, trees.root / path, was[path].digest, later)
        yield from ((f"{path}/{name}", first, second) for name, first, second in found)


def _merged(ours: File, base: File, theirs: File) -> bytes | None:
    if LINK in (ours[0], base[0], theirs[0]):
        return None
    with TemporaryDirectory() as folder:
        sides = {"ours": ours, "base": base, "theirs": theirs}
        for name, (_, data) in sides.items():
            Path(folder, name).write_bytes(data)
        try:
            return git(Path(folder), "merge-file", "--stdout", *sides)
        except GitError:
            return None
