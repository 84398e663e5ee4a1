"""Frozen trees of code: the working files as they are, or a commit's.

A tree holds the bytes on disk, secret files included, so that an undo loses nothing. Whoever shows
content to a model checks `hidden_in` first; `diff` does so itself.
"""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from rebut.errors import InputError
from rebut.files import STATE_FOLDER
from rebut.trees import disk
from rebut.trees.git import GitError, git, records
from rebut.trees.objects import FILE, LINK, PROGRAM, SUBMODULE, Node, Objects, Pack, lost
from rebut.trees.repository import Conversion, Repository, is_checkout_of
from rebut.trees.secrets import hidden_in
from rebut.trees.text import decode

MAX_FILES = 300_000

# Committed content is borrowed from the user's repository, which keeps it until history is rewritten and
# pruned. Where a copy costs little, a freeze makes one, and so outlives even that.
_SMALL_PROJECT = 2_000
_LARGEST_COPY = 100_000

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

    def freeze(self) -> str:
        """The working tree, with uncommitted and untracked files."""
        repository = self.repository
        tracked = repository.tracked() if repository else {}
        paths = self._working_paths(tracked)
        head = repository and repository.commit("HEAD")
        committed = {node.digest for node in repository.nodes(head).values()} if repository and head else ()
        largest_copy = _LARGEST_COPY if len(paths) <= _SMALL_PROJECT else -1
        trusts_modes = repository is None or repository.trusts_modes()
        pack, read, nodes = Pack(self._objects), disk.reader(self.root), {}
        for path in paths:
            indexed, sparse = tracked.get(path, (None, False))
            if found := read(path):
                mode, data = found
                if not trusts_modes and indexed and {mode, indexed.mode} == {FILE, PROGRAM}:
                    mode = indexed.mode
                nodes[path] = Node(mode, pack.add(data, borrow=committed if len(data) > largest_copy else ()))
            elif node := (indexed if sparse else self._submodule(path, indexed)):
                nodes[path] = node
        return pack.save(nodes)

    def working_paths(self) -> list[str]:
        """The paths that `freeze` would look at."""
        return self._working_paths(self.repository.tracked() if self.repository else ())

    def ignored(self, paths: list[str]) -> list[str]:
        """Those of `paths` that an ignore rule keeps out of every tree."""
        try:
            listing = b"".join(os.fsencode(f"./{path}\0") for path in paths)
            found = (
                self._git_on_working_tree("check-ignore", "-z", "--stdin", stdin=listing) if paths else b""
            )
        except GitError:  # Its way of saying that none is.
            return []
        return [path.removeprefix("./") for path in records(found)]

    def head(self) -> str:
        repository = self.repository or Repository.at(self.root)
        return self._tree_of(repository, repository.head())

    def base(self, ref: str | None) -> Base:
        """Where HEAD left `ref`. None is the main branch, or HEAD on the main branch itself."""
        repository = self.repository or Repository.at(self.root)
        name, commit = repository.fork_point(ref)
        return Base(name, commit, self._tree_of(repository, commit))

    def empty(self) -> str:
        return self.save({})

    def save(self, files: Mapping[str, disk.File]) -> str:
        """A tree of just these files."""
        pack = Pack(self._objects)
        return pack.save({path: Node(mode, pack.add(data)) for path, (mode, data) in files.items()})

    def nodes(self, tree: str) -> dict[str, Node]:
        if tree not in self._listed:
            rows = (row.split("\t", 1) for row in self._list(tree))
            self._listed[tree] = {path: Node(facts[:6], facts.rpartition(" ")[2]) for facts, path in rows}
        return self._listed[tree]

    def files(self, tree: str) -> list[Entry]:
        entries = []
        for row in self._list(tree, "--long"):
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
        blobs = self._objects.blobs(wanted.values()) if wanted else {}
        return {path: blobs[digest] for path, digest in wanted.items()}

    def changes(self, old: str, new: str) -> list[Change]:
        """What differs, apart from what git itself converts on checkout: line ends and LFS files."""
        before, after = self.nodes(old), self.nodes(new)
        differing = {path for path, _ in before.items() ^ after.items()}
        edited = [p for p in differing if p in before and p in after and before[p].mode == after[p].mode]
        conversions = self._conversions(edited)
        was, now = self.read_many(old, conversions), self.read_many(new, conversions)
        converted = {path for path in was if is_checkout_of(was[path], now[path], conversions[path])}
        return [
            Change(path, "added" if path not in before else "deleted" if path not in after else "modified")
            for path in sorted(differing - converted)
        ]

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
    def _objects(self) -> Objects:
        if self.repository is None:
            return Objects(self.root, "sha1", None)
        if (self.root / STATE_FOLDER).exists():
            self.refuse_tracked_state("trees")
        return Objects(self.root, self.repository.algorithm, self.repository.common_dir / "objects")

    def _git_on_working_tree(self, *args: str, stdin: bytes = b"") -> bytes:
        if self.repository:
            return git(self.root, *args, stdin=stdin)
        return self._objects.run(*args, stdin=stdin, env={"GIT_WORK_TREE": str(self.root)})

    def _working_paths(self, tracked: Iterable[str]) -> list[str]:
        listing = self._git_on_working_tree(*disk.UNTRACKED)
        # A repository inside the project is listed as `folder/`.
        untracked = [path.removesuffix("/") for path in disk.without_venvs(records(listing))]
        paths = [path for path in (*tracked, *untracked) if disk.belongs(path)]
        if len(paths) > MAX_FILES:
            raise InputError(f"{self.root} has over {MAX_FILES:,} files. Choose a smaller folder with -C.")
        return paths

    def _conversions(self, paths: list[str]) -> dict[str, Conversion]:
        return self.repository.conversions(paths) if self.repository and paths else {}

    def _submodule(self, path: str, indexed: Node | None) -> Node | None:
        folder = self.root / path
        if (folder / ".git").exists():
            width = 64 if self._objects.algorithm == "sha256" else 40
            try:
                commit = git(folder, "rev-parse", "--verify", "HEAD", env={"GIT_DIR": str(folder / ".git")})
                return Node(SUBMODULE, commit.decode().strip().ljust(width, "0")[:width])
            except GitError:
                # It has no commit yet. Any id will do to have it listed.
                return indexed or Node(SUBMODULE, "1" * width)
        return indexed if indexed and indexed.mode == SUBMODULE and folder.is_dir() else None

    def _tree_of(self, repository: Repository, commit: str) -> str:
        nodes = repository.nodes(commit)
        return Pack(self._objects).save({path: node for path, node in nodes.items() if disk.belongs(path)})

    def _list(self, tree: str, *options: str) -> list[str]:
        if not re.fullmatch("[0-9a-f]{40,64}", tree):
            raise lost(f"{tree!r} is not a tree id")
        return records(self._objects.read("ls-tree", "-r", "-z", "--full-tree", *options, tree))

    def _patches(self, old: str, new: str, paths: list[str]) -> Iterable[str]:
        # Two trees cut down to `paths`: a pathspec would also match whatever lies below a path.
        sides = (self.nodes(old), self.nodes(new))
        cut = [
            Pack(self._objects).save({path: side[path] for path in paths if path in side}) for side in sides
        ]
        options = ["-p", "--no-renames", "--no-ext-diff", "--no-textconv"]
        options += ["--ignore-cr-at-eol"] if "crlf" in self._conversions(paths).values() else []
        output = self._objects.read("diff-tree", *options, *cut)
        # File by file, since each has its own encoding.
        for patch in re.split(rb"^(?=diff --git )", output, flags=re.MULTILINE)[1:]:
            title = decode(patch.partition(b"\n")[0]) or "diff --git"
            yield decode(patch) or f"{title}\nBinary files differ\n"
