"""Moving frozen trees between machines as git objects, so that each file is sent and stored once."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from rebut.errors import InputError
from rebut.git import git
from rebut.git.frozen import MAX_FILES, Trees
from rebut.git.objects import FILE, FOLDER, LINK, PROGRAM, SUBMODULE, Batch, Node
from rebut.git.secrets import hidden_in, is_hidden

MAX_FILE_BYTES = 50_000_000
MAX_UPLOAD_BYTES = 64_000_000
MAX_TREE_BYTES = 2_000_000_000
MAX_IDS = 2_000
"""Objects in one request."""

WITHHELD, WITHHELD_AND_CHANGED = b"Withheld.\n", b"Withheld, and changed.\n"
"""What a secret file holds in a shared tree. Not even the hash of its content leaves the machine."""

_BATCH_BYTES = 8_000_000
_MAX_PATH_CHARS = 4_096
_HEADER = re.compile(rb"([0-9a-f]{40}|[0-9a-f]{64}) (blob|tree) (\d{1,10})\n")


class GitObject(NamedTuple):
    id: str
    kind: str
    data: bytes


class ObjectStore(Protocol):
    """One repository's objects, wherever they are kept. Each call takes up to `MAX_IDS`."""

    def sizes(self, ids: Sequence[str]) -> dict[str, int]:
        """Of those that it has."""

    def add(self, objects: Sequence[GitObject]) -> None: ...

    def fetch(self, ids: Sequence[str]) -> list[GitObject]: ...


class SharedTrees:
    """The `TreeStore` over an `ObjectStore`."""

    def __init__(self, root: Path, objects: ObjectStore) -> None:
        self._root, self._objects = root, objects

    def put(self, tree: str) -> None:
        """A tree that was not frozen here must have been uploaded whole."""
        local = LocalObjects(self._root)
        if is_id(tree) and local.sizes([tree]):
            sizes = _in_batches(local.sizes, _walk(local, tree))
            if large := next((e for e in local.files(tree) if e.size > MAX_FILE_BYTES), None):
                raise InputError(
                    f"{large.path} is over {MAX_FILE_BYTES // 10**6} MB, which is too large for a team's "
                    "server. Move it to Git LFS, or list it in .gitignore."
                )
            _copy(sizes, local, self._objects)
        else:
            self._sizes(tree)

    def get(self, tree: str) -> Trees:
        if len(tree) == 64 and not Trees(self._root).is_repository:
            git(self._root, "init", "--quiet", "--template=", "--object-format=sha256")
        local = LocalObjects(self._root)
        if not (is_id(tree) and local.sizes([tree])):
            sizes = self._sizes(tree)
            # The root comes last, so whoever finds it finds all that it holds.
            _copy({id: size for id, size in sizes.items() if id != tree}, self._objects, local)
            local.add(self._objects.fetch([tree]))
        return Trees(self._root)

    def _sizes(self, tree: str) -> dict[str, int]:
        ids = _walk(self._objects, tree)
        if len(sizes := _in_batches(self._objects.sizes, ids)) < len(ids):
            raise _incomplete(tree)
        return sizes


class LocalObjects(Trees):
    """The `ObjectStore` that a project's frozen trees are in."""

    def sizes(self, ids: Sequence[str]) -> dict[str, int]:
        listed = self.objects.read("cat-file", "--batch-check", "--buffer", stdin="\n".join(ids).encode())
        rows = (row.split() for row in listed.decode().splitlines())
        return {row[0]: int(row[2]) for row in rows if len(row) == 3}

    def add(self, objects: Sequence[GitObject]) -> None:
        for one in objects:
            self.objects.run("hash-object", "-w", "--no-filters", "-t", one.kind, "--stdin", stdin=one.data)

    def fetch(self, ids: Sequence[str]) -> list[GitObject]:
        return unpack(self.objects.read("cat-file", "--batch", "--buffer", stdin="\n".join(ids).encode()))

    def without_secrets(self, tree: str, base: str | None = None) -> str:
        """The tree with each secret file emptied. It still shows which of them differ from `base`."""
        nodes, is_secret = dict(self.nodes(tree)), hidden_in(self.root)
        if not (secrets := [path for path in nodes if is_secret(path)]):
            return tree
        changed = {change.path for change in self.changes(base, tree)} if base else set()
        # Against a base that is itself shared, nobody can tell.
        changed -= {path for path, data in self.read_many(base or tree, secrets).items() if data == WITHHELD}
        batch = Batch(self.objects)
        for path in secrets:
            nodes[path] = Node(FILE, batch.add(WITHHELD_AND_CHANGED if path in changed else WITHHELD))
        return batch.save({path: node for path, node in nodes.items() if _may_hold(path)})

    def check_out(self, tree: str, folder: Path) -> None:
        """Its plain files, apart from the secret ones."""
        nodes = self.nodes(tree)
        paths = [path for path, node in nodes.items() if node.mode in (FILE, PROGRAM) and not is_hidden(path)]
        # Without it, not even an old git can take the folder itself for a repository.
        paths = [path for path in paths if path.upper().partition("/")[0] != "HEAD"]
        for parent in {(folder / path).parent for path in paths}:
            parent.mkdir(parents=True, exist_ok=True)
        self.write_out(tree, paths, folder)


def is_id(word: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", word))


def pack(objects: Iterable[GitObject]) -> bytes:
    """As `git cat-file --batch` prints them."""
    return b"".join(f"{id} {kind} {len(data)}\n".encode() + data + b"\n" for id, kind, data in objects)


def unpack(packed: bytes) -> list[GitObject]:
    """Refuses an object that is not what its id says, and a tree with a name that is no file's."""
    objects, at = [], 0
    while at < len(packed):
        if not (header := _HEADER.match(packed, at)):
            raise InputError("An object of a frozen tree is missing or malformed. Start the debate again.")
        at = header.end() + int(header[3]) + 1
        found = GitObject(header[1].decode(), header[2].decode(), packed[header.end() : at - 1])
        if found.id != _id_of(found.kind, found.data, like=found.id):
            raise InputError(f"The object {found.id} does not hold what its id says. Send it again.")
        if found.kind == "tree":
            _entries(found)
        objects.append(found)
    return objects


def _id_of(kind: str, data: bytes, *, like: str) -> str:
    return hashlib.new(
        "sha1" if len(like) == 40 else "sha256", f"{kind} {len(data)}\0".encode() + data
    ).hexdigest()


def _entries(tree: GitObject) -> dict[str, Node]:
    modes = "|".join((FILE, PROGRAM, LINK, SUBMODULE, FOLDER)).encode()
    entry = re.compile(rb"(%s) ([^\0]*)\0(.{%d})" % (modes, len(tree.id) // 2), re.DOTALL)
    entries: dict[str, Node] = {}
    at = 0
    while at < len(tree.data):
        if tree.kind != "tree" or not (found := entry.match(tree.data, at)):
            raise InputError(f"The tree {tree.id} is malformed. Start the debate again.")
        name, at = os.fsdecode(found[2]), found.end()
        if name in ("", ".", "..") or "/" in name or name in entries or not _may_hold(name):
            raise InputError(f"A tree may not hold the name {name[:100]!r}: it must stay inside its root.")
        entries[name] = Node(found[1].decode(), found[3].hex())
    return entries


def _may_hold(path: str) -> bool:
    return {".git", ".rebut"}.isdisjoint(path.lower().split("/"))


def _walk(store: ObjectStore, tree: str) -> list[str]:
    """The ids of a tree and of all that it holds. Refuses a tree that no machine should be given."""
    if not is_id(tree):
        raise _incomplete(tree)
    stand_ins = {_id_of("blob", data, like=tree) for data in (WITHHELD, WITHHELD_AND_CHANGED)}
    ids, folders, paths = {tree: None}, {"": tree}, 0
    while folders:
        listed = {
            found.id: _entries(found)
            for batch in _batches([*{*folders.values()}])
            for found in store.fetch(batch)
        }
        level, folders = folders, {}
        for folder, id in level.items():
            if id not in listed:
                raise _incomplete(tree)
            for name, node in listed[id].items():
                if (paths := paths + 1) > 2 * MAX_FILES or len(path := folder + name) > _MAX_PATH_CHARS:
                    raise InputError(f"The tree has over {MAX_FILES:,} files, or too deep a path. Use -C.")
                if node.mode == FOLDER:
                    folders[f"{path}/"] = node.digest
                elif is_hidden(path) and node.digest not in stand_ins:
                    raise InputError(f"{path} is a secret file, and those are never shared with a team.")
                if node.mode != SUBMODULE:
                    ids[node.digest] = None
    return [*ids]


def _copy(sizes: Mapping[str, int], source: ObjectStore, target: ObjectStore) -> None:
    present = _in_batches(target.sizes, [*sizes])
    batch: list[str] = []
    size = 0
    for id in (id for id in sizes if id not in present):
        if batch and (size + sizes[id] > _BATCH_BYTES or len(batch) == MAX_IDS):
            target.add(source.fetch(batch))
            batch, size = [], 0
        batch.append(id)
        size += sizes[id]
    if batch:
        target.add(source.fetch(batch))


def _in_batches(sizes_of: Callable[[Sequence[str]], dict[str, int]], ids: Sequence[str]) -> dict[str, int]:
    sizes = {id: size for batch in _batches(ids) for id, size in sizes_of(batch).items()}
    if sum(sizes.values()) > MAX_TREE_BYTES:
        raise InputError(
            f"The project is over {MAX_TREE_BYTES / 1e9:g} GB, which is too large for a team's server. "
            "Choose a folder with -C."
        )
    return sizes


def _batches(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[start : start + MAX_IDS] for start in range(0, len(ids), MAX_IDS))


def _incomplete(tree: str) -> InputError:
    return InputError(f"The tree {tree[:64]!r} was not uploaded whole. Start the debate again.")
