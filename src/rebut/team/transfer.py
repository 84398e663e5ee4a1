"""Moving frozen trees between machines as git objects, so that each file is sent and stored once.

Objects travel as `git cat-file --batch` prints them. Unlike a pack, that cannot expand beyond its own size.
git hashes, parses and stores them.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Protocol

from rebut.errors import InputError
from rebut.git import GitError, git
from rebut.git.frozen import MAX_FILES, Trees
from rebut.git.objects import FILE, FOLDER, PROGRAM, SUBMODULE, Node, object_id
from rebut.git.secrets import hidden_in, is_hidden

MAX_FILE_BYTES = 50_000_000
MAX_UPLOAD_BYTES = 64_000_000
MAX_TREE_BYTES = 2_000_000_000
MAX_IDS = 2_000
"""Objects in one request."""
OBJECT_ID = "[0-9a-f]{40}|[0-9a-f]{64}"

WITHHELD, WITHHELD_AND_CHANGED = b"Withheld.\n", b"Withheld, and changed.\n"
"""What a secret file holds in a shared tree. Not even the hash of its content leaves the machine."""

_BATCH_BYTES = 8_000_000
_MAX_PATH_CHARS = 4_096
_HEADER = re.compile(rb"(%s) (blob|tree) (\d{1,10})\n" % OBJECT_ID.encode())
_DIFF_RECORD = re.compile(rb"\w+ (\w+)\n|:0+ 0?(\d+) 0+ (\w+) A\0([^\0]*)\0")


class GitObject(NamedTuple):
    id: str
    kind: str
    data: bytes


class ObjectStore(Protocol):
    """One repository's objects, wherever they are kept. Each call takes up to `MAX_IDS`."""

    def sizes(self, ids: Sequence[str]) -> dict[str, int]:
        """Of those that the store has."""

    def add(self, objects: Sequence[GitObject]) -> None: ...

    def fetch(self, ids: Sequence[str]) -> list[GitObject]: ...


class Git(Protocol):
    def __call__(self, *args: str, stdin: bytes = ...) -> bytes: ...


@dataclass(frozen=True)
class GitStore:
    """The `ObjectStore` of a git folder."""

    read: Git
    write: Git

    @classmethod
    def of(cls, trees: Trees) -> "GitStore":
        return cls(trees.objects.read, trees.objects.run)

    def sizes(self, ids: Sequence[str]) -> dict[str, int]:
        listed = self.read("cat-file", "--batch-check", "--buffer", stdin=_lines(ids))
        rows = (row.split() for row in listed.decode().splitlines())
        return {row[0]: int(row[2]) for row in rows if len(row) == 3}

    def add(self, objects: Sequence[GitObject]) -> None:
        """Refuses an object that is not what its id says."""
        for kind in sorted({one.kind for one in objects}):
            chosen = [one for one in objects if one.kind == kind]
            with TemporaryDirectory() as folder:
                paths = [Path(folder, str(number)) for number in range(len(chosen))]
                for path, one in zip(paths, chosen, strict=True):
                    path.write_bytes(one.data)
                options = ("-w", "-t", kind, "--literally", "--no-filters", "--stdin-paths")
                ids = self.write("hash-object", *options, stdin=_lines(paths)).decode().split()
            if wrong := next((one for one, id in zip(chosen, ids, strict=True) if one.id != id), None):
                raise InputError(f"The object {wrong.id} does not hold what its id says. Send it again.")

    def fetch(self, ids: Sequence[str]) -> list[GitObject]:
        return unpack(self.read("cat-file", "--batch", "--buffer", stdin=_lines(ids)))

    def entries(self, trees: Sequence[str]) -> dict[str, dict[str, Node]]:
        """What each tree holds directly. Refuses a name that is no file's."""
        # Against the empty tree, one `diff-tree` lists any number of trees. `ls-tree` takes only one.
        empty = self.read("hash-object", "-t", "tree", "--stdin").decode().strip()
        try:
            listing = self.read("diff-tree", "-z", "--stdin", stdin=_lines(f"{empty} {id}" for id in trees))
        except GitError:
            raise InputError("A tree is malformed: each of its paths must stay inside its root.") from None
        listed: dict[str, dict[str, Node]] = {}
        entries: dict[str, Node] = {}
        for tree, mode, digest, name in (map(os.fsdecode, row) for row in _DIFF_RECORD.findall(listing)):
            if tree:
                entries = listed[tree] = {}
            elif name in (".", "..") or "/" in name or name in entries or not _may_hold(name):
                raise InputError(
                    f"A tree may not hold the name {name[:100]!r}: it must stay inside its root."
                )
            else:
                entries[name] = Node(mode, digest)
        return listed


class SharedTrees:
    """The `TreeStore` of a project whose trees are also in a `shared` store."""

    def __init__(self, root: Path, shared: ObjectStore) -> None:
        self._root, self._shared = root, shared

    def put(self, tree: str) -> None:
        """Upload a tree of this project. Any other must have been uploaded whole."""
        if not self._is_local(tree):
            self._shared_sizes(tree)
            return
        local = GitStore.of(trees := Trees(self._root))
        sizes = _sizes(local, _walk(tree, local.entries))
        if large := next((entry for entry in trees.files(tree) if entry.size > MAX_FILE_BYTES), None):
            raise InputError(
                f"{large.path} is over {MAX_FILE_BYTES // 10**6} MB, which is too large for a team's "
                "server. Move it to Git LFS, or list it in .gitignore."
            )
        _copy(sizes, local, self._shared)

    def get(self, tree: str) -> Trees:
        if not self._is_local(tree):
            sizes = self._shared_sizes(tree)
            if _algorithm(tree) == "sha256" and not Trees(self._root).is_repository:
                git(self._root, "init", "--quiet", "--template=", "--object-format=sha256")
            # Each folder comes after its content, so whoever finds a tree finds all that it holds.
            _copy(sizes, self._shared, GitStore.of(Trees(self._root)))
        return Trees(self._root)

    def _is_local(self, tree: str) -> bool:
        if not re.fullmatch(OBJECT_ID, tree):
            raise _incomplete(tree)
        return tree in GitStore.of(Trees(self._root)).sizes([tree])

    def _shared_sizes(self, tree: str) -> dict[str, int]:
        with _scratch_store(like=tree) as scratch:

            def entries(ids: Sequence[str]) -> dict[str, dict[str, Node]]:
                found = [one for one in self._shared.fetch(ids) if one.kind == "tree"]
                scratch.add(found)
                return scratch.entries([one.id for one in found])

            ids = _walk(tree, entries)
        if len(sizes := _sizes(self._shared, ids)) < len(ids):
            raise _incomplete(tree)
        return sizes


def without_secrets(trees: Trees, tree: str, base: str | None = None) -> str:
    """The tree with each secret file emptied. It still shows which of them differ from `base`."""
    nodes, is_secret = dict(trees.nodes(tree)), hidden_in(trees.root)
    if not (secrets := [path for path in nodes if is_secret(path)]):
        return tree
    changed = {change.path for change in trees.changes(base, tree)} if base else set()
    # Against a base that is itself shared, nobody can tell.
    changed -= {path for path, data in trees.read_many(base or tree, secrets).items() if data == WITHHELD}
    stand_ins = trees.nodes(trees.save({"same": (FILE, WITHHELD), "changed": (FILE, WITHHELD_AND_CHANGED)}))
    nodes |= {path: stand_ins["changed" if path in changed else "same"] for path in secrets}
    return trees.save_nodes({path: node for path, node in nodes.items() if _may_hold(path)})


def check_out(trees: Trees, tree: str, folder: Path) -> None:
    """Write out a tree's plain files, apart from the secret ones."""
    nodes = trees.nodes(tree)
    paths = [path for path, node in nodes.items() if node.mode in (FILE, PROGRAM) and not is_hidden(path)]
    # Without a HEAD, not even an old git can take the folder itself for a repository.
    paths = [path for path in paths if path.upper().partition("/")[0] != "HEAD"]
    for parent in {(folder / path).parent for path in paths}:
        parent.mkdir(parents=True, exist_ok=True)
    trees.write_out(tree, paths, folder)


def check_upload(objects: Sequence[GitObject]) -> None:
    """Refuses an object under another's id, and a tree with a name that is no file's."""
    if objects:
        with _scratch_store(like=objects[0].id) as scratch:
            scratch.add(objects)
            scratch.entries([one.id for one in objects if one.kind == "tree"])


def pack(objects: Iterable[GitObject]) -> bytes:
    return b"".join(f"{id} {kind} {len(data)}\n".encode() + data + b"\n" for id, kind, data in objects)


def unpack(packed: bytes) -> list[GitObject]:
    objects: list[GitObject] = []
    at = 0
    while at < len(packed):
        if not (header := _HEADER.match(packed, at)) or len(objects) == MAX_IDS:
            raise InputError("An object of a frozen tree is missing or malformed. Start the debate again.")
        at = header.end() + int(header[3]) + 1
        objects.append(GitObject(header[1].decode(), header[2].decode(), packed[header.end() : at - 1]))
    return objects


@contextmanager
def _scratch_store(like: str) -> Iterator[GitStore]:
    with TemporaryDirectory() as folder:
        run = partial(git, Path(folder), env={"GIT_DIR": folder})
        run("init", "--quiet", "--bare", "--template=", f"--object-format={_algorithm(like)}")
        yield GitStore(run, run)


def _walk(tree: str, entries: Callable[[Sequence[str]], Mapping[str, Mapping[str, Node]]]) -> list[str]:
    """The ids of a tree and all that it holds, deepest first. Refuses a tree that no machine should get.

    It goes level by level, since a few small objects can describe billions of paths.
    """
    stand_ins = {object_id(_algorithm(tree), data) for data in (WITHHELD, WITHHELD_AND_CHANGED)}
    ids, folders = [tree], {"": tree}
    while folders:
        listed = {id: held for some in _batches([*{*folders.values()}]) for id, held in entries(some).items()}
        level, folders = folders, {}
        for folder, id in level.items():
            if id not in listed:
                raise _incomplete(tree)
            for name, node in listed[id].items():
                if len(ids) > 2 * MAX_FILES or len(path := folder + name) > _MAX_PATH_CHARS:
                    raise InputError(f"The tree has over {MAX_FILES:,} files, or too deep a path. Use -C.")
                if node.mode == FOLDER:
                    folders[f"{path}/"] = node.digest
                elif is_hidden(path) and node.digest not in stand_ins:
                    raise InputError(f"{path} is a secret file, and those are never shared with a team.")
                # A submodule's commit is in no store, and its path counts all the same.
                ids.append("" if node.mode == SUBMODULE else node.digest)
    return [*dict.fromkeys(filter(None, reversed(ids)))]


def _copy(sizes: Mapping[str, int], source: ObjectStore, target: ObjectStore) -> None:
    """What the target lacks, in the order of `sizes`."""
    present = _sizes(target, [*sizes])
    batches: list[list[str]] = []
    total = 0
    for id in (id for id in sizes if id not in present):
        if not batches or total + sizes[id] > _BATCH_BYTES or len(batches[-1]) == MAX_IDS:
            batches.append([])
            total = 0
        batches[-1].append(id)
        total += sizes[id]
    for batch in batches:
        found = {one.id: one for one in source.fetch(batch)}
        target.add([found[id] for id in batch])


def _sizes(store: ObjectStore, ids: Sequence[str]) -> dict[str, int]:
    sizes = {id: size for batch in _batches(ids) for id, size in store.sizes(batch).items()}
    if sum(sizes.values()) > MAX_TREE_BYTES:
        raise InputError(
            f"The project is over {MAX_TREE_BYTES / 1e9:g} GB, which is too large for a team's server. "
            "Choose a folder with -C."
        )
    return {id: sizes[id] for id in ids if id in sizes}


def _batches(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[start : start + MAX_IDS] for start in range(0, len(ids), MAX_IDS))


def _lines(items: Iterable[object]) -> bytes:
    return os.fsencode("".join(f"{item}\n" for item in items))


def _algorithm(id: str) -> str:
    return "sha1" if len(id) == 40 else "sha256"


def _may_hold(path: str) -> bool:
    return {".git", ".rebut"}.isdisjoint(path.lower().split("/"))


def _incomplete(tree: str) -> InputError:
    return InputError(f"The tree {tree[:64]!r} was not uploaded whole. Start the debate again.")
