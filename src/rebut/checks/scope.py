"""Reading the files that a debate will judge. Whatever is left out is listed, with the reason."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

from rebut.core.scope import Omission, ReadScope, ScopeFile, ScopeRead
from rebut.errors import InputError
from rebut.trees.frozen import Entry, Trees
from rebut.trees.secrets import hidden_in
from rebut.trees.text import decode

MAX_FILE_BYTES = 1_000_000
MAX_SCOPE_BYTES = 20_000_000
MAX_SCOPE_FILES = 2_000

_GENERATED_NAME = re.compile(
    r"(\.lock|-lock\.(json|yaml)|\.min\.(js|css)|\.(js|css)\.map|_pb2(_grpc)?\.pyi?|\.pb\.go|(^|/)go\.sum)$"
)
_GENERATED_MARK = re.compile(r"^\W*(?:@generated\b|.*\bgenerated\b.*\bdo not edit\b)", re.I | re.M)


def read_scope(trees: Trees, task: ReadScope) -> ScopeRead:
    now = {entry.path: entry for entry in trees.files(task.tree)}
    before = {entry.path: entry for entry in trees.files(task.base)} if task.base else {}
    entries = [now.get(path) or before[path] for path in _paths(trees, task, now, before)]
    is_hidden = hidden_in(trees.root)
    omitted = [omission for entry in entries if (omission := _unreadable(entry, task, is_hidden))]
    left_out = {omission.path for omission in omitted}
    wanted = [entry for entry in entries if entry.path not in left_out]
    if len(wanted) > MAX_SCOPE_FILES or sum(entry.size for entry in wanted) > MAX_SCOPE_BYTES:
        raise InputError(
            f"The scope is over the limit of {MAX_SCOPE_FILES:,} files or {MAX_SCOPE_BYTES / 1e6:g} MB. "
            "Name fewer paths, or a nearer base."
        )
    paths = [entry.path for entry in wanted]
    contents = trees.read_many(task.tree, paths)
    old = trees.read_many(task.base, paths) if task.base else {}
    diffs = _diffs(trees, task.base, task.tree, paths) if task.base else {}
    files = []
    for entry in wanted:
        path, named = entry.path, entry.path in task.paths
        data = contents.get(path, b"")
        text, old_text = decode(data), decode(old.get(path, b""))
        if text is None or (path not in now and old_text is None):
            omitted.append(Omission(path=path, why="binary", unread=named or _is_disguised(data)))
        # With a base, only its mark counts: a change must not hide a file by calling it generated.
        elif not named and _GENERATED_MARK.search(((old_text or "") if task.base else text)[:500]):
            omitted.append(Omission(path=path, why="generated"))
        else:
            files.append(ScopeFile(path=path, text=text, diff=diffs.get(path, ""), deleted=path not in now))
    return ScopeRead(files=tuple(files), omitted=tuple(omitted))


def _paths(trees: Trees, task: ReadScope, now: dict[str, Entry], before: dict[str, Entry]) -> Iterator[str]:
    """A named file is always in scope. With a base, a folder stands for what changed in it."""
    changed = {change.path for change in trees.changes(task.base, task.tree)} if task.base else set(now)
    folders = set(map(PurePosixPath, task.paths or (".",)))
    for path in sorted(now.keys() | before.keys()):
        if path in task.paths or (path in changed and not folders.isdisjoint(PurePosixPath(path).parents)):
            yield path


def _unreadable(entry: Entry, task: ReadScope, is_hidden: Callable[[str], bool]) -> Omission | None:
    path, named = entry.path, entry.path in task.paths
    if is_hidden(path):
        return Omission(path=path, why="secret", unread=named)
    if entry.kind == "submodule":
        return Omission(path=path, why="a submodule", unread=named or bool(task.base))
    if entry.kind == "link":
        return Omission(path=path, why="a symbolic link", unread=named)
    if not named and _GENERATED_NAME.search(path):
        return Omission(path=path, why="generated")
    if entry.size > MAX_FILE_BYTES:
        is_media = path.lower().endswith((".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf", ".mp4", ".woff2"))
        why = "binary" if is_media else f"over {MAX_FILE_BYTES / 1e6:g} MB"
        return Omission(path=path, why=why, unread=named or not is_media)
    return None


def _is_disguised(data: bytes) -> bool:
    """A stray NUL in a comment makes source look binary, and it still runs."""
    return 0 < data.count(0) <= data.count(b"\n") and bool(decode(data.replace(b"\0", b"")))


def _diffs(trees: Trees, base: str, tree: str, paths: list[str]) -> dict[str, str]:
    wanted = set(paths)
    changed = [change.path for change in trees.changes(base, tree) if change.path in wanted]
    patches = re.split(r"^(?=diff --git )", trees.diff(base, tree, changed), flags=re.MULTILINE)[1:]
    if len(patches) != len(changed):  # A file that became a link, or a folder, takes two patches.
        return {path: trees.diff(base, tree, [path]) for path in changed}
    return dict(zip(sorted(changed, key=os.fsencode), patches, strict=True))
