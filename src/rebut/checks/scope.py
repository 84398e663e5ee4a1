"""Reading the files that a debate will judge. Whatever is left out is listed, with the reason."""

import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import PurePosixPath

from rebut.checks import omissions
from rebut.checks.omissions import MAX_FILE_BYTES, MAX_TABLE_CHARS, Rules
from rebut.core.scope import (
    CONFLICTED,
    LEFT_OUT_LINE,
    NOTE,
    Omission,
    ReadScope,
    ScopeFile,
    ScopeRead,
    conflict_lines,
)
from rebut.errors import InputError
from rebut.git.frozen import Entry, Side, Trees, patches
from rebut.git.objects import FILE, PROGRAM
from rebut.text.decoding import decode
from rebut.text.diffs import hunks
from rebut.text.kinds import is_program, kind_of

MAX_SCOPE_BYTES = 20_000_000
MAX_SCOPE_FILES = 2_000
MAX_READ_BYTES = 30_000_000
"""A file up to this size is read, since it may be mostly machine output around a little code."""

_SHORT_DIFF_CHARS = 10_000
_CUT = "machine output, around code that is judged"
_TOO_LARGE = f"over {MAX_FILE_BYTES / 1e6:g} MB"
_PLAIN = "a text file"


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

    @property
    def keeps_content(self) -> bool:
        """Only its mode or its name changed. Under another ending the same bytes can be another program."""
        contents = [(side.digest, PurePosixPath(side.path).suffix) for side in (self.old, self.new) if side]
        return self.old != self.new and contents[:1] == contents[1:]


@dataclass(frozen=True)
class _Texts:
    file: _Compared
    whole: tuple[str, str] | None
    """The old and the new text. None where they are too long to keep."""
    shown: tuple[str, str]
    """The same, without machine output."""
    forms: tuple[str, str]
    """What each side is, in words."""
    has_diff: bool
    may_be_table: bool = False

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

    omitted, size = list(by_path.values()), 0
    kept: list[_Texts] = []
    large: list[ScopeFile | Omission] = []
    for found in _read(trees, rules, task, files):
        if isinstance(found, Omission):
            omitted.append(found)
        elif found.may_be_table and max(map(len, found.shown)) > MAX_FILE_BYTES:
            # At once, so that only its diff stays in memory.
            large += _scope_files(trees, [found])
        else:
            kept.append(found)
            size += max(map(len, found.shown))
        if len(kept) > MAX_SCOPE_FILES or size > MAX_SCOPE_BYTES:
            raise InputError(
                f"The scope is over the limit of {MAX_SCOPE_FILES:,} files or {MAX_SCOPE_BYTES / 1e6:g} MB. "
                "Name fewer paths or a nearer base, or leave some out with --exclude."
            )
    read = sorted([*_scope_files(trees, kept), *large], key=lambda each: each.path)
    omitted += [each for each in read if isinstance(each, Omission)]
    return ScopeRead(
        files=tuple(each for each in read if isinstance(each, ScopeFile)),
        omitted=tuple(_with_conflicts(trees, omitted, now, task)),
    )


def _is_asked_for(path: str, task: ReadScope, changed: set[str]) -> bool:
    """A named file is always in scope. With a base, a folder stands for what changed in it."""
    folders = tuple(f"{folder}/" for folder in task.paths)
    is_inside = not folders or "./" in folders or path.startswith(folders)
    return path in task.paths or (path in changed and is_inside)


def _with_conflicts(
    trees: Trees, omitted: list[Omission], now: dict[str, Entry], task: ReadScope
) -> Iterator[Omission]:
    """Nobody reads a generated file, and it is where a merge most often leaves its markers."""
    entries = [now[o.path] for o in omitted if o.why == "generated" and o.path in now and now[o.path].size]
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


def _read(trees: Trees, rules: Rules, task: ReadScope, files: list[_Compared]) -> Iterator[_Texts | Omission]:
    contents = _contents(trees, [side for f in files for side in (f.old, f.new) if side and side.size])
    converted = trees.conversions([file.entry.path for file in files if task.base])
    for file in files:
        old, new = (next(contents) if side and side.size else b"" for side in (file.old, file.new))
        yield _texts(rules, task, file, (old, new), is_converted=converted.get(file.entry.path) == "crlf")


def _texts(
    rules: Rules, task: ReadScope, file: _Compared, data: tuple[bytes, bytes], *, is_converted: bool
) -> _Texts | Omission:
    path, is_named = file.entry.path, file.entry.path in task.paths
    (old, was), (new, now) = (
        _decoded(side, content, is_converted=is_converted)
        for side, content in zip((file.old, file.new), data, strict=True)
    )
    is_binary, old, new = new is None, old or "", new or ""
    if rules.has_header(path, old if file.old and file.old.path == path else "", new):
        return Omission(path=path, why="generated")
    text = new if file.new else old
    is_data = not (is_named or is_program(path, text) or kind_of(path) == "docs")
    # With no base, a diff is still what describes a link or an image, and what a table is cut from.
    is_described = not text and (is_binary or file.entry.kind != "file")
    has_diff = (
        file.old != file.new if task.base else is_described or (is_data and len(text) > MAX_TABLE_CHARS)
    )
    shown = omissions.without_output(path, old), omissions.without_output(path, new)
    size = len((shown[1] if file.new else shown[0]).replace(LEFT_OUT_LINE, "").encode())
    is_read_in_part = any(s and s.size > MAX_READ_BYTES and t for s, t in ((file.old, old), (file.new, new)))
    if is_binary and (is_named or omissions.may_run(path, data[1])):
        why = "binary"
    elif is_read_in_part or (size > MAX_FILE_BYTES and not is_data):
        why = _TOO_LARGE
    else:
        is_short = max(len(old), len(new)) <= MAX_FILE_BYTES or (old, new) == shown
        return _Texts(file, (old, new) if is_short else None, shown, (was, now), has_diff, is_data)
    if file.keeps_content and not is_named:
        return _Texts(file, ("", ""), ("", ""), (was, now), has_diff)
    return Omission(path=path, why=why, unread=True)


def _decoded(entry: Entry | None, data: bytes, *, is_converted: bool) -> tuple[str | None, str]:
    """One side's text, which is None if it is binary, and all that the text does not tell of it."""
    if entry is None:
        return "", "nothing"
    if entry.kind == "link":
        return "", f"a symbolic link to {os.fsdecode(data)!r}"
    if entry.kind == "submodule":
        return "", f"a submodule at commit {entry.digest}"
    facts = ["executable"] * (entry.mode == PROGRAM)
    if (text := decode(data)) is None:
        binary = f"binary data of {entry.size:,} bytes (id {entry.digest[:12]}) that starts {data[:12]!r}"
        return None, ", ".join([binary, *facts])
    # Where git itself converts line ends, those on disk are no part of the change.
    data = data.replace(b"\r\n", b"\n") if is_converted else data
    if returns := data.count(b"\r"):
        is_all = returns == data.count(b"\r\n") == data.count(b"\n")
        facts.append("with CRLF line ends" if is_all else f"with {returns:,} carriage returns")
    if data.startswith(BOM_UTF8):
        facts.append("with a byte order mark")
    if not data.isascii() and data.decode(errors="ignore").encode() != data:
        facts.append("not in UTF-8")
    return text, ", ".join([_PLAIN, *facts])


def _scope_files(trees: Trees, read: list[_Texts]) -> Iterator[ScopeFile | Omission]:
    def compared(files: list[tuple[_Compared, tuple[str, str]]]) -> dict[str, str]:
        pairs = [(_side(file.old, old), _side(file.new, new)) for file, (old, new) in files]
        return dict(zip((file.entry.path for file, _ in files), patches(trees, pairs), strict=True))

    diffs = compared([(texts.file, texts.shown) for texts in read if texts.has_diff])
    cut = {texts.file.entry.path: texts for texts in read if texts.has_diff and texts.is_cut}
    diffs |= {path: omissions.without_left_out_lines(diffs[path]) for path in cut}
    # A person may well have edited one number in a table.
    whole = compared([(t.file, t.whole) for p, t in cut.items() if t.whole and not omissions.is_notebook(p)])
    diffs |= {path: diff for path, diff in whole.items() if len(diff) <= _SHORT_DIFF_CHARS}
    for texts in read:
        yield _scope_file(texts, diffs.get(texts.file.entry.path, ""))
        if texts.is_cut:
            yield Omission(path=texts.file.entry.path, why=_CUT)


def _side(entry: Entry | None, text: str) -> Side | None:
    return Side(entry.path, entry.mode if entry.kind == "file" else FILE, text) if entry else None


def _scope_file(texts: _Texts, diff: str) -> ScopeFile | Omission:
    old, new, entry, text = texts.file.old, texts.file.new, texts.file.entry, texts.shown[1]
    was, now = texts.forms
    notes = [f"Before: {was}.", f"Now: {now}."] if was != now and {was, now} != {_PLAIN, "nothing"} else []
    if old and new and old.digest != new.digest and not (hunks(diff) or notes):
        notes = ["Only machine output differs." if texts.is_cut else "Only line ends or the encoding differ."]
    if texts.may_be_table and (len(diff) > MAX_TABLE_CHARS or len(text) > MAX_FILE_BYTES):
        whole, diff = diff, omissions.without_repeated_rows(diff)
        if len(diff) > MAX_FILE_BYTES or conflict_lines(entry.path, text):
            return Omission(
                path=entry.path, why=_TOO_LARGE if len(diff) > MAX_FILE_BYTES else CONFLICTED, unread=True
            )
        if left_out := _rows(whole) - _rows(diff):
            sizes = " to ".join(f"{side.size if side else 0:,}" for side in (old, new))
            notes.append(f"Data that went from {sizes} bytes. {left_out:,} rows of its diff are not shown.")
        text = "" if left_out or len(text) > MAX_FILE_BYTES else text
    title, _, rest = diff.partition("\n")
    return ScopeFile(
        path=entry.path,
        text=text,
        diff=diff and "\n".join([title, *(NOTE + note for note in notes), rest]),
        deleted=not new,
        renamed_from=old.path if old and old.path != entry.path else None,
        digest=f"{entry.mode if new else 'deleted'}:{entry.digest}",
    )


def _rows(diff: str) -> int:
    return sum(line.kind in ("added", "removed") for hunk in hunks(diff) for line in hunk.lines())
