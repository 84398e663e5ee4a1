"""Reading the files that a debate will judge. Whatever is left out is listed, with the reason."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TypeGuard

from rebut.checks.omissions import MAX_FILE_BYTES, Rules, is_notebook, without_left_out_lines, without_output
from rebut.core.scope import (
    CONFLICTED,
    LEFT_OUT_LINE,
    Omission,
    ReadScope,
    ScopeFile,
    ScopeRead,
    conflict_lines,
)
from rebut.errors import InputError
from rebut.git.frozen import Entry, Side, Trees, patches
from rebut.text.decoding import decode
from rebut.text.diffs import hunks

MAX_SCOPE_BYTES = 20_000_000
MAX_SCOPE_FILES = 2_000
MAX_READ_BYTES = 30_000_000
"""A file up to this size is read, since it may be mostly machine output around a little code."""

_SHORT_DIFF_CHARS = 10_000
_CUT = "machine output, around code that is judged"


@dataclass(frozen=True)
class _Compared:
    """A file in the base and in the tree. One side may be missing."""

    old: Entry | None
    new: Entry | None

    @property
    def entry(self) -> Entry:
        entry = self.new or self.old
        assert entry
        return entry


@dataclass(frozen=True)
class _Texts:
    file: _Compared
    whole: tuple[str, str] | None
    """The old and the new text. None where they are too long to keep."""
    shown: tuple[str, str]
    """The same, without machine output."""

    @property
    def is_cut(self) -> bool:
        return self.whole != self.shown


def read_scope(trees: Trees, task: ReadScope) -> ScopeRead:
    now = {entry.path: entry for entry in trees.files(task.tree)}
    before = {entry.path: entry for entry in trees.files(task.base)} if task.base else {}
    changed = {change.path for change in trees.changes(task.base, task.tree)} if task.base else set(now)
    rules = Rules(trees, task, sorted(changed | (set(task.paths) & now.keys())))
    paths = [path for path in sorted(now.keys() | before.keys()) if _is_asked_for(path, task, changed)]
    by_path = {path: why for path in paths if (why := rules.by_path(now.get(path) or before[path]))}
    wanted = [path for path in paths if path not in by_path]
    gone = [e for path, e in before.items() if path not in now and e.size and not rules.by_path(e)]
    added = [path for path in wanted if path not in before]
    moved = trees.renames(task.base, task.tree, [e.path for e in gone], added) if task.base else {}
    sources = set(moved.values())
    files = [_Compared(before.get(moved.get(p, p)), now.get(p)) for p in wanted if p not in sources]

    omitted, size = list(_with_conflicts(trees, by_path.values(), now, task)), 0
    kept: list[_Texts] = []
    for found in _read(trees, rules, files):
        if isinstance(found, Omission):
            omitted.append(found)
            continue
        kept.append(found)
        size += max(map(len, found.shown))
        if len(kept) > MAX_SCOPE_FILES or size > MAX_SCOPE_BYTES:
            raise InputError(
                f"The scope is over the limit of {MAX_SCOPE_FILES:,} files or {MAX_SCOPE_BYTES / 1e6:g} MB. "
                "Name fewer paths or a nearer base, or leave some out with --exclude."
            )
    diffs = _diffs(trees, task, [texts for texts in kept if task.base and texts.file.entry.path in changed])
    omitted += [Omission(path=texts.file.entry.path, why=_CUT) for texts in kept if texts.is_cut]
    return ScopeRead(files=tuple(_scope_file(texts, diffs) for texts in kept), omitted=tuple(omitted))


def _is_asked_for(path: str, task: ReadScope, changed: set[str]) -> bool:
    """A named file is always in scope. With a base, a folder stands for what changed in it."""
    folders = tuple(f"{folder}/" for folder in task.paths)
    is_inside = not folders or "./" in folders or path.startswith(folders)
    return path in task.paths or (path in changed and is_inside)


def _with_conflicts(
    trees: Trees, omitted: Iterable[Omission], now: dict[str, Entry], task: ReadScope
) -> Iterator[Omission]:
    """Nobody reads a lock file, and it is where a merge most often leaves its markers."""
    omitted = list(omitted)
    entries = [now[o.path] for o in omitted if o.why in ("generated", "a snapshot") and o.path in now]
    contents = zip(entries, _contents(trees, entries if task.base else []), strict=False)
    marked = {
        e.path for e, data in contents if b"<<<<<<<" in data and conflict_lines(e.path, decode(data) or "")
    }
    return (Omission(path=o.path, why=CONFLICTED, unread=True) if o.path in marked else o for o in omitted)


def _contents(trees: Trees, entries: list[Entry]) -> Iterator[bytes]:
    """One file in memory at a time, and of a very large one only its start."""
    with closing(trees.objects.stream([e.digest for e in entries if e.size <= MAX_READ_BYTES])) as contents:
        for entry in entries:
            if entry.size <= MAX_READ_BYTES:
                yield b"".join(next(contents)[1])
                continue
            with closing(trees.objects.stream([entry.digest])) as alone:
                yield next(next(alone)[1])


def _read(trees: Trees, rules: Rules, files: list[_Compared]) -> Iterator[_Texts | Omission]:
    contents = _contents(trees, [side for file in files for side in (file.old, file.new) if _is_file(side)])
    for file in files:
        old, new = (next(contents) if _is_file(side) else b"" for side in (file.old, file.new))
        found = _texts(rules, file, old, new)
        if isinstance(found, Omission) and file.old and file.new and file.old.path != file.new.path:
            # Its old path is listed nowhere else.
            is_same = file.old.digest == file.new.digest and _suffix(file.old) == _suffix(file.new)
            found = found.model_copy(update={"unread": found.unread and not is_same})
            yield Omission(path=file.old.path, why="renamed")
        yield found


def _texts(rules: Rules, file: _Compared, old_data: bytes, data: bytes) -> _Texts | Omission:
    path, old, new = file.entry.path, decode(old_data), decode(data)
    if new is None or (old is None and not file.new):
        return rules.binary(path, data) if file.new else Omission(path=path, why="binary")
    old = old or ""
    if omission := rules.by_text(path, new if file.new else old, old):
        return omission
    if any(side and side.size > MAX_READ_BYTES for side in (file.old, file.new)):
        return rules.too_large(path)
    shown = without_output(path, old), without_output(path, new)
    if len((shown[1] if file.new else shown[0]).replace(LEFT_OUT_LINE, "").encode()) > MAX_FILE_BYTES:
        return rules.too_large(path)
    is_short = max(len(old), len(new)) <= MAX_FILE_BYTES
    return _Texts(file, (old, new) if is_short or (old, new) == shown else None, shown)


def _diffs(trees: Trees, task: ReadScope, changed: list[_Texts]) -> dict[str, str]:
    def compared(files: list[tuple[_Compared, tuple[str, str]]]) -> dict[str, str]:
        pairs = [
            (_side(trees, task.base, f.old, old), _side(trees, task.tree, f.new, new))
            for f, (old, new) in files
        ]
        return dict(zip((file.entry.path for file, _ in files), patches(trees, pairs), strict=True))

    diffs = compared([(texts.file, texts.shown) for texts in changed])
    cut = [texts for texts in changed if texts.is_cut]
    diffs |= {t.file.entry.path: without_left_out_lines(diffs[t.file.entry.path]) for t in cut}
    # A person may well have edited one number in a table.
    whole = compared([(t.file, t.whole) for t in cut if t.whole and not is_notebook(t.file.entry.path)])
    return diffs | {path: diff for path, diff in whole.items() if len(diff) <= _SHORT_DIFF_CHARS}


def _side(trees: Trees, tree: str | None, entry: Entry | None, text: str) -> Side | None:
    return Side(entry.path, trees.nodes(tree)[entry.path].mode, text) if tree and _is_file(entry) else None


def _scope_file(texts: _Texts, diffs: dict[str, str]) -> ScopeFile:
    old, new, path = texts.file.old, texts.file.new, texts.file.entry.path
    diff = diffs.get(path, "")
    if diff and old and new and old.digest != new.digest and not hunks(diff):
        diff += (
            "Only machine output differs.\n" if texts.is_cut else "Only line ends or the encoding differ.\n"
        )
    renamed_from = old.path if old and old.path != path else None
    return ScopeFile(path=path, text=texts.shown[1], diff=diff, deleted=not new, renamed_from=renamed_from)


def _is_file(entry: Entry | None) -> TypeGuard[Entry]:
    return entry is not None and entry.kind == "file"


def _suffix(entry: Entry) -> str:
    return PurePosixPath(entry.path).suffix
