"""Submodules, and any other repository inside the project.

A tree names a submodule by its commit, as git does. One with uncommitted work is named instead by a tree in
rebut's own store, which holds the commit's id, the files that differ from it, and the names of deleted ones.
So such work always shows as a change, and an undo can put it back.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rebut.errors import InputError
from rebut.git import GitError, disk, git, records
from rebut.git.disk import File
from rebut.git.objects import FILE, PROGRAM, SUBMODULE, Batch, Node, Objects, object_id
from rebut.git.repository import Repository

_EDITED = "edited/"


@dataclass(frozen=True)
class State:
    commit: str
    edits: Mapping[str, Node | None] = field(default_factory=dict)
    """The files that differ from the commit. None is a deleted one."""


def freeze(objects: Objects, folder: Path, indexed: Node | None) -> Node | None:
    """The node for a path that holds no file; None if it is no submodule either."""
    if not (inner := _repository(folder)):
        return indexed if indexed and indexed.mode == SUBMODULE and folder.is_dir() else None
    commit, width = inner.commit("HEAD"), len(object_id(objects.algorithm, b""))
    batch = Batch(objects)
    edits = dict(_edits(batch, inner, inner.nodes(commit) if commit else {}))
    if not edits:
        # Where it has no commit yet, any id will do to have it listed.
        return Node(SUBMODULE, (commit or "1").ljust(width, "0")[:width])
    deleted = "".join(f"{path}\0" for path, node in sorted(edits.items()) if not node)
    state = {
        "commit": Node(FILE, batch.add((commit or "").encode())),
        "deleted": Node(FILE, batch.add(os.fsencode(deleted))),
        **{_EDITED + path: node for path, node in edits.items() if node},
    }
    return Node(SUBMODULE, batch.save(state))


def holds(root: Path, path: str) -> bool:
    return any(os.path.lexists(root / parent / ".git") for parent in Path(path).parents[:-1])


def state(objects: Objects, digest: str) -> State:
    try:
        objects.run("cat-file", "-e", digest)
    except GitError:
        return State(digest)
    nodes = objects.nodes(digest)
    blobs = objects.blobs([nodes["commit"].digest, nodes["deleted"].digest])
    edited = {path.removeprefix(_EDITED): node for path, node in nodes.items() if path.startswith(_EDITED)}
    deleted = dict.fromkeys(records(blobs[nodes["deleted"].digest]))
    return State(blobs[nodes["commit"].digest].decode(), {**edited, **deleted})


def differences(
    objects: Objects, folder: Path, before: str, after: str
) -> Iterator[tuple[str, File | None, File | None]]:
    """The uncommitted files that differ between two states, each as it was in both."""
    old, new = state(objects, before), state(objects, after)
    inner = _repository(folder)
    (old_nodes, read_old), (new_nodes, read_new) = _files(objects, inner, old), _files(objects, inner, new)
    for path in sorted({*old.edits, *new.edits}):
        was, now = old_nodes.get(path), new_nodes.get(path)
        if was == now:
            continue
        if was and now and was.mode == now.mode == SUBMODULE:
            deeper = differences(objects, folder / path, was.digest, now.digest)
            yield from ((f"{path}/{name}", first, second) for name, first, second in deeper)
        else:
            yield path, read_old(path), read_new(path)


def _files(
    objects: Objects, inner: Repository | None, state: State
) -> tuple[dict[str, Node | None], Callable[[str], File | None]]:
    nodes = {**(inner.nodes(state.commit) if inner and inner.commit(state.commit) else {}), **state.edits}

    def read(path: str) -> File | None:
        if not (node := nodes.get(path)) or node.mode == SUBMODULE:
            return None
        if inner and path not in state.edits:
            return node.mode, git(inner.root, "cat-file", "blob", node.digest)
        return node.mode, objects.blobs([node.digest])[node.digest]

    return nodes, read


def _repository(folder: Path) -> Repository | None:
    """The repository whose top is this very folder."""
    if not (folder / ".git").exists() or folder.is_symlink():
        return None
    try:
        found = Repository.around(folder)
    except InputError:
        return None
    return found if found.top == folder.resolve() else None


def _edits(
    batch: Batch, inner: Repository, committed: Mapping[str, Node]
) -> Iterator[tuple[str, Node | None]]:
    folder, index, files = inner.root, inner.index(), disk.Folder(inner.root)
    untracked = (path.removesuffix("/") for path in disk.without_venvs(records(git(folder, *disk.UNTRACKED))))
    trusts_modes = inner.trusts_modes()
    for path in filter(disk.belongs, dict.fromkeys([*committed, *index, *untracked])):
        entry, was = index.get(path), committed.get(path)
        is_file = was and was.mode != SUBMODULE
        # A submodule can be far larger than the project, so only files that were touched are read.
        if (
            is_file
            and entry
            and entry.node == was
            and (entry.is_sparse or entry.is_untouched(f"{folder}/{path}"))
        ):
            continue
        now = files.freeze(path, batch, [was.digest] if was else ()) or freeze(
            batch.objects, folder / path, entry.node if entry else None
        )
        if now and was and not trusts_modes and {now.mode, was.mode} == {FILE, PROGRAM}:
            now = Node(was.mode, now.digest)
        if now != was:
            yield path, now
