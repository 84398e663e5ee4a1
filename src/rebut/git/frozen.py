"""Frozen trees of code: the working files as they are, or a commit's.

A tree holds the bytes on disk, secret files included, so that an undo loses nothing. Whoever shows
content to a model checks `hidden_in` first; `diff` does so itself.
"""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from rebut.errors import InputError, RebutError
from rebut.files import STATE_FOLDER
from rebut.git import disk, submodules
from rebut.git.filters import Conversion, conversions, is_checkout_of, unchanged_for_git
from rebut.git.git import GitError, git, records
from rebut.git.index import read_index
from rebut.git.objects import FILE, LINK, PROGRAM, SUBMODULE, Node, Objects, Pack, lost
from rebut.git.partial import fetch_missing
from rebut.git.repository import Repository
from rebut.git.secrets import hidden_in
from rebut.text.decoding import decode

MAX_FILES = 300_000

# Committed content is borrowed from the user's repository, which keeps it until history is rewritten and
# pruned. Where a copy costs little, a freeze makes one, and so outlives even that.
_SMALL_PROJECT = 2_000
_LARGEST_COPY = 100_000
# Beyond this many added or deleted files, git finds only the renames that change nothing.
_MOST_RENAMES = 2_000

Kind = Literal["file", "link", "submodule"]
_KINDS: dict[str, Kind] = {LINK: "link", SUBMODULE: "submodule"}


@dataclass(frozen=True)
class Base:
    ref: str
    commit: str
    tree: str


@dataclass(frozen=True, slots=True)
class Entry:
    path: str
    size: int
    kind: Kind
    digest: str


@dataclass(frozen=True, slots=True)
class Change:
    path: str
    status: Literal["added", "modified", "deleted"]


class Trees:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._listed: dict[str, dict[str, Node]] = {}

    @cached_property
    def repository(self) -> Repository | None:
        try:
            return Repository.at(self.root)
        except InputError:
            return None

    @property
    def is_repository(self) -> bool:
        return self.repository is not None

    def branch(self) -> str | None:
        return self.repository.branch() if self.repository else None

    def refuse_tracked_state(self, part: str = "") -> None:
        """The author of a change must not choose what `.rebut`, or this part of it, holds."""
        # The second pattern matches a file or a link in the folder's place, and nothing below it.
        patterns = (f":(icase){STATE_FOLDER}/{part}", ":(icase,glob).rebu[t]")
        if self.repository and self.repository.tracks(*patterns):
            raise InputError(
                f"git tracks {STATE_FOLDER}, so its verdicts, waivers and code may be anyone's. "
                f"Remove it with `git rm -r {STATE_FOLDER}`, and run this again."
            )

    def freeze(self, also: Iterable[str] = ()) -> str:
        """The working tree, with uncommitted and untracked files, and `also` some that git ignores."""
        repository = self.repository
        tracked = repository.tracked() if repository else {}
        paths = self._working_paths([*tracked, *also])
        committed = self._committed()
        copy_up_to = _LARGEST_COPY if len(paths) <= _SMALL_PROJECT else -1
        trusts_modes = repository is None or repository.trusts_modes()
        pack, files, nodes = Pack(self.objects), disk.Folder(self.root), {}
        for path in paths:
            indexed, sparse = tracked.get(path, (None, False))
            if node := files.freeze(path, pack, committed, copy_up_to):
                keeps_mode = not trusts_modes and indexed and {node.mode, indexed.mode} == {FILE, PROGRAM}
                nodes[path] = Node(indexed.mode, node.digest) if indexed and keeps_mode else node
            elif node := (indexed if sparse else submodules.freeze(pack, self.root / path, indexed)):
                nodes[path] = node
        return pack.save(nodes)

    def staged(self) -> str:
        """What a commit would hold now."""
        repository = self.repository or Repository.at(self.root)
        index = read_index(self.root, repository.index_of_commit())
        if unmerged := [path for path, entry in index.items() if entry.is_unmerged]:
            raise InputError(f"{unmerged[0]} has a merge conflict. Resolve it, and stage it with `git add`.")
        nodes = {path: e.node for path, e in index.items() if disk.belongs(path) and not e.is_placeholder}
        # git may drop what was only staged, so that is copied.
        new = {node.digest for node in nodes.values() if node.mode != SUBMODULE} - self._committed()
        pack = Pack(self.objects)
        for _, pieces in self.objects.stream(sorted(new)):
            pack.add(b"".join(pieces))
        return pack.save(nodes)

    def working_paths(self) -> list[str]:
        """The paths that `freeze` would look at."""
        return self._working_paths(self.repository.tracked() if self.repository else ())

    def ignored(self, paths: list[str]) -> list[str]:
        """Those of `paths` that an ignore rule keeps out of every tree."""
        # git refuses the whole list for one path inside a submodule.
        paths = [path for path in paths if not submodules.holds(self.root, path)]
        try:
            listing = b"".join(os.fsencode(f"./{path}\0") for path in paths)
            found = (
                self._git_on_working_tree("check-ignore", "-z", "--stdin", stdin=listing) if paths else b""
            )
        except GitError:  # Its way of saying that none is.
            return []
        return [path.removeprefix("./") for path in records(found)]

    def head(self) -> str:
        return self.of_commit((self.repository or Repository.at(self.root)).head(), as_checked_out=True)

    def base(self, ref: str | None) -> Base:
        """Where HEAD left `ref`. None is the main branch, or HEAD on the main branch itself."""
        repository = self.repository or Repository.at(self.root)
        head = repository.head()
        if ref is not None:
            names = [ref, *repository.remote_copies(ref)]
        elif not (names := repository.main_branches()) or names[0] == repository.branch():
            names = ["HEAD"]
        commit = repository.fork_point(names, head)
        return Base(names[0], commit, self.of_commit(commit, as_checked_out=True))

    def of_commit(self, commit: str, *, as_checked_out: bool = False) -> str:
        """`as_checked_out` is for comparing with working files, which a filter may have rewritten."""
        repository = self.repository or Repository.at(self.root)
        fetch_missing(repository, commit)
        nodes = {path: node for path, node in repository.nodes(commit).items() if disk.belongs(path)}
        pack = Pack(self.objects)
        files = disk.Folder(self.root)
        for path in unchanged_for_git(repository, nodes) if as_checked_out else ():
            if working := files.freeze(path, pack):
                nodes[path] = Node(nodes[path].mode, working.digest)
        return pack.save(nodes)

    def empty(self) -> str:
        return self.save({})

    def save(self, files: Mapping[str, disk.File]) -> str:
        """A tree of just these files."""
        pack = Pack(self.objects)
        return pack.save({path: Node(mode, pack.add(data)) for path, (mode, data) in files.items()})

    def nodes(self, tree: str) -> dict[str, Node]:
        if tree not in self._listed:
            self._listed[tree] = self.objects.nodes(tree)
        return self._listed[tree]

    def files(self, tree: str) -> list[Entry]:
        entries = []
        for row in records(self.objects.list_tree(tree, "--long")):
            facts, path = row.split("\t", 1)
            mode, _, digest, size = facts.split()
            if mode != SUBMODULE and not size.isdigit():
                raise lost(f"{path} is missing")
            entries.append(Entry(path, 0 if size == "-" else int(size), _KINDS.get(mode, "file"), digest))
        return entries

    def read(self, tree: str, path: str) -> bytes | None:
        """A file's content or a link's target; None for anything else."""
        return self.read_many(tree, [path]).get(path)

    def read_many(self, tree: str, paths: Iterable[str]) -> dict[str, bytes]:
        nodes = self.nodes(tree)
        wanted = {path: node.digest for path in paths if (node := nodes.get(path)) and node.mode != SUBMODULE}
        blobs = self.objects.blobs(wanted.values()) if wanted else {}
        return {path: blobs[digest] for path, digest in wanted.items()}

    def write_out(self, tree: str, paths: Iterable[str], folder: Path) -> None:
        """Create these files in a folder, a piece at a time. Whatever is there already stays."""
        nodes = self.nodes(tree)
        files = [path for path in paths if nodes[path].mode != SUBMODULE]
        contents = self.objects.stream([nodes[path].digest for path in files])
        for path, (_, pieces) in zip(files, contents, strict=True):
            with suppress(FileExistsError):  # Names that differ only in case, on a disk that ignores it.
                disk.create(f"{folder}/{path}", nodes[path].mode, pieces)

    def changes(self, old: str, new: str) -> list[Change]:
        """What differs, apart from what git itself converts on checkout: line ends and LFS files."""
        before, after = self.nodes(old), self.nodes(new)
        differing = {path for path, _ in before.items() ^ after.items()}
        edited = [p for p in differing if p in before and p in after and before[p].mode == after[p].mode]
        how = self._conversions(edited)
        was = self.read_many(old, how)
        now = self.objects.stream([after[path].digest for path in was])
        converted = {
            p for p, (_, pieces) in zip(was, now, strict=True) if is_checkout_of(was[p], pieces, how[p])
        }
        return [
            Change(path, "added" if path not in before else "deleted" if path not in after else "modified")
            for path in sorted(differing - converted)
        ]

    def renames(
        self, old: str, new: str, deleted: Collection[str] | None = None, added: Collection[str] | None = None
    ) -> dict[str, str]:
        """The old path of each added file that is mostly a deleted one. Either set may be narrowed."""
        before, after = self.nodes(old), self.nodes(new)
        deleted = before.keys() - after.keys() if deleted is None else deleted
        added = after.keys() - before.keys() if added is None else added
        if not deleted or not added:
            return {}
        cut = self._cut(old, deleted), self._cut(new, added)
        options = ("-r", "-z", "--name-status", "--find-renames", "--diff-filter=R", f"-l{_MOST_RENAMES}")
        try:
            found = records(self.objects.read("diff-tree", *options, *cut))
        except RebutError:  # An old tree may have lost a file. Its renames then read as deletions.
            return {}
        return dict(zip(found[2::3], found[1::3], strict=True))

    def diff(self, old: str, new: str, paths: Iterable[str] | None = None) -> str:
        """A unified diff of `paths` (files or folders), or of everything. A secret file is only named."""
        changes = self.changes(old, new)
        if paths is not None:
            wanted = {Path(path) for path in paths}
            changes = [c for c in changes if not wanted.isdisjoint((Path(c.path), *Path(c.path).parents))]
        is_hidden = hidden_in(self.root)
        shown = [change.path for change in changes if not is_hidden(change.path)]
        withheld = [
            f"diff --git a/{c.path} b/{c.path}\nSecret file {c.status}; its content is withheld.\n"
            for c in changes
            if is_hidden(c.path)
        ]
        return "".join([*(self._patches(old, new, shown) if shown else ()), *withheld])

    @cached_property
    def objects(self) -> Objects:
        if self.repository is None:
            return Objects(self.root, "sha1", None)
        if (self.root / STATE_FOLDER).exists():
            self.refuse_tracked_state("trees")
        return Objects(self.root, self.repository.algorithm, self.repository.common_dir / "objects")

    def _git_on_working_tree(self, *args: str, stdin: bytes = b"") -> bytes:
        if self.repository:
            return git(self.root, *args, stdin=stdin)
        return self.objects.run(*args, stdin=stdin, env={"GIT_WORK_TREE": str(self.root)})

    def _working_paths(self, tracked: Iterable[str]) -> list[str]:
        listing = self._git_on_working_tree(*disk.UNTRACKED)
        # A repository inside the project is listed as `folder/`.
        untracked = [path.removesuffix("/") for path in disk.without_venvs(records(listing))]
        paths = [path for path in (*tracked, *untracked) if disk.belongs(path)]
        if len(paths) > MAX_FILES:
            raise InputError(f"{self.root} has over {MAX_FILES:,} files. Choose a smaller folder with -C.")
        return paths

    def _conversions(self, paths: list[str]) -> dict[str, Conversion]:
        return conversions(self.repository, paths) if self.repository and paths else {}

    def _committed(self) -> set[str]:
        """The ids of the files in HEAD."""
        if not (self.repository and (head := self.repository.commit("HEAD"))):
            return set()
        fetch_missing(self.repository, head)
        return {node.digest for node in self.repository.nodes(head).values()}

    def _cut(self, tree: str, paths: Iterable[str]) -> str:
        """A tree of just these paths. A pathspec would also match whatever lies below one."""
        nodes = self.nodes(tree)
        return Pack(self.objects).save({path: nodes[path] for path in paths if path in nodes})

    def _patches(self, old: str, new: str, paths: list[str]) -> Iterable[str]:
        cut = self._cut(old, paths), self._cut(new, paths)
        options = ["-p", "--no-renames", "--no-ext-diff", "--no-textconv"]
        options += ["--ignore-cr-at-eol"] if "crlf" in self._conversions(paths).values() else []
        output = self.objects.read("diff-tree", *options, *cut)
        # File by file, since each has its own encoding.
        for patch in re.split(rb"^(?=diff --git )", output, flags=re.MULTILINE)[1:]:
            title = decode(patch.partition(b"\n")[0]) or "diff --git"
            yield decode(patch) or f"{title}\nBinary files differ\n"
