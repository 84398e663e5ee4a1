"""What is left out of a scope and why: whole files, and machine output inside a file of code."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from rebut.core.scope import LEFT_OUT_LINE, Omission, ReadScope
from rebut.git import frozen, submodules
from rebut.git.frozen import Entry, Trees
from rebut.git.objects import SUBMODULE
from rebut.git.secrets import hidden_in, is_hidden
from rebut.text.decoding import decode
from rebut.text.diffs import Line, hunks, preamble
from rebut.text.kinds import is_program

_LEAST_DATA_CHARS = 2_000
_LEAST_DATA_LINES = 200
_KEPT_CHARS = 40
_KEPT_LINES = 5

# In a notebook as Jupyter saves it, with each key on a line of its own.
_OUTPUTS = re.compile(
    r'^(?P<open>(?P<indent>[ \t]+)"(?:outputs|attachments|widgets)": [\[{]\n)'
    r"(?P<body>(?:(?P=indent)[ \t].*\n)++)",
    re.MULTILINE,
)
_IN_NUMBERS = r"[0-9a-fA-Fx.,+ \\\[\]-]"
# Base 64, hexadecimal, or a list of numbers.
_DATA = re.compile(
    rf"(?<![\w+/=])[A-Za-z0-9+/=_-]{{{_LEAST_DATA_CHARS},}}+"
    rf"|(?<!{_IN_NUMBERS}){_IN_NUMBERS}{{{_LEAST_DATA_CHARS},}}+"
)
_DATA_LINE = re.compile(
    r"""\s*+(?:b?["']?(?:[A-Za-z0-9+/=]{60,}+|(?:\\x[0-9a-fA-F]{2})++)["']?[\s,+\\]*"""
    r"""|(?=.*\d)(?:0x[0-9a-fA-F]++|[\d\s.,;eE+()\[\]{}-])++)"""
)


def is_notebook(path: str) -> bool:
    return path.endswith(".ipynb")


def without_output(path: str, text: str) -> str:
    if is_notebook(path):
        text = _OUTPUTS.sub(
            lambda found: found["open"] + f"{LEFT_OUT_LINE}\n" * found["body"].count("\n"), text
        )
    lines = [
        line if len(line) < _LEAST_DATA_CHARS else _DATA.sub(_shortened, line) for line in text.split("\n")
    ]
    return "\n".join(_without_tables(lines) if len(lines) >= _LEAST_DATA_LINES else lines)


def without_left_out_lines(diff: str) -> str:
    """The diff of two such texts, without the rows that only say that a line was left out."""
    rows = preamble(diff)
    for hunk in hunks(diff):
        for is_left_out, group in groupby(hunk.lines(), key=lambda line: line.text == LEFT_OUT_LINE):
            lines = list(group)
            if not is_left_out and any(line.kind in ("added", "removed") for line in lines):
                rows += _hunk(lines, hunk.old_first, hunk.first)
    return "\n".join(rows) + "\n"


def _shortened(data: re.Match[str]) -> str:
    note = f"[{len(data[0]) - 2 * _KEPT_CHARS:,} characters of data left out]"
    return data[0][:_KEPT_CHARS] + note + data[0][-_KEPT_CHARS:]


def _without_tables(lines: list[str]) -> Iterator[str]:
    for is_data, group in groupby(lines, key=lambda line: bool(_DATA_LINE.fullmatch(line))):
        run = list(group)
        if is_data and len(run) >= _LEAST_DATA_LINES:
            run[_KEPT_LINES:-_KEPT_LINES] = [LEFT_OUT_LINE] * (len(run) - 2 * _KEPT_LINES)
        yield from run


def _hunk(lines: list[Line], old_first: int, first: int) -> list[str]:
    old, new = [line.old for line in lines if line.old], [line.new for line in lines if line.new]
    signs = {"added": "+", "removed": "-", "same": " ", "note": ""}
    header = f"@@ -{old[0] if old else old_first},{len(old)} +{new[0] if new else first},{len(new)} @@"
    return [header, *(signs[line.kind] + line.text for line in lines)]


MAX_FILE_BYTES = 1_000_000
MAX_SNAPSHOT_BYTES = 4_000
"""A test's snapshot that is longer is left out. A short one says what the code should do."""

_GENERATED_NAME = re.compile(
    r"(\.lock|-lock\.(json|yaml)|\.lock\.(json|hcl)|\.min\.(js|css)|\.(js|css)\.map|_pb2(_grpc)?\.pyi?|\.pb\.go"
    r"|(^|/)(go\.sum|go\.work\.sum|npm-shrinkwrap\.json|Package\.resolved|gradle\.lockfile|pylock\.toml))$"
)
_GENERATED_MARK = re.compile(r"^\W*(?:@generated\b|.*\bgenerated\b.*\bdo not edit\b)", re.I | re.M)
_SNAPSHOT = re.compile(r"\.(snap|ambr|golden|approved\.\w+|verified\.\w+)$")
_SNAPSHOT_FOLDER = re.compile(r"(^|/)(__snapshots__|cassettes)/|(^|/)tests?/(.*/)?(snapshots?|goldens?)/")
_TABLE = re.compile(r"\.([ct]sv|jsonl|ndjson|geojson|log|pot?)$|(^|/)(tests?|testdata|fixtures)/", re.I)
_SCRIPT_IN_IMAGE = re.compile(
    r"<(\w+:)?(script|foreignObject)\b|\son[a-z]+\s*=|javascript:|\{[{%]|<[%?](?!xml)", re.I
)
_CODE_SUFFIX = re.compile(
    r"\.(py|[cm]?[jt]sx?|go|rs|rb|php|java|kt|swift|cs|[ch](pp)?|cc|(ba|z)?sh|pl|lua|sql|html?|ya?ml)$"
)
_SAMPLE_BYTES = 64_000


class Rules:
    """A file that the user named is left out only if it cannot be shown, and then nothing is safe."""

    def __init__(self, trees: Trees, task: ReadScope, paths: Sequence[str]) -> None:
        self._trees, self._task = trees, task
        self.is_hidden = hidden_in(trees.root)
        self._excluded = frozen.matching(trees, task.exclude, paths)
        # With a base, only its marks count: a change must not hide a file by calling it generated.
        self._generated = frozen.marked(trees, task.base or task.tree, "linguist-generated", paths)

    def by_path(self, entry: Entry) -> Omission | None:
        path, named = entry.path, entry.path in self._task.paths
        if (shown := storable(path)) != path:
            is_asked_for = path not in self._excluded and is_program(path)
            return Omission(path=shown, why="its name is not UTF-8", unread=named or is_asked_for)
        if path in self._excluded and not named:
            return Omission(path=path, why="excluded")
        if self.is_hidden(path):
            is_code = not is_hidden(path) and bool(self._task.base) and is_program(path)
            return Omission(path=path, why="secret", unread=named or is_code)
        if entry.kind == "submodule":
            return self._submodule(entry)
        if entry.kind == "link":
            return Omission(path=path, why="a symbolic link", unread=named)
        if named:
            return None
        if self._generated.get(path, bool(_GENERATED_NAME.search(path))):
            return Omission(path=path, why="generated")
        is_snapshot = _SNAPSHOT.search(path) or (_SNAPSHOT_FOLDER.search(path) and not is_program(path))
        return (
            Omission(path=path, why="a snapshot") if is_snapshot and entry.size > MAX_SNAPSHOT_BYTES else None
        )

    def by_text(self, path: str, text: str, old_text: str | None) -> Omission | None:
        """`old_text` is None for a file that the base lacks."""
        if path in self._task.paths:
            return None
        marked = (old_text or "") if self._task.base else text
        if self._generated.get(path, True) and _GENERATED_MARK.search(marked[:500]):
            return Omission(path=path, why="generated")
        if path.lower().endswith(".svg") and not _SCRIPT_IN_IMAGE.search(text):
            return Omission(path=path, why="an image")
        return None

    def binary(self, path: str, data: bytes) -> Omission:
        # A stray NUL or control character in a comment makes source look binary, and it still runs.
        sample = data[:_SAMPLE_BYTES]
        has_stray = 0 < sample.count(0) <= sample.count(b"\n") and decode(sample.replace(b"\0", b""))
        is_video = path.endswith("ts") and sample[:1] == sample[188:189] == b"G"
        is_code = bool(has_stray) or (bool(_CODE_SUFFIX.search(path)) and not is_video)
        return Omission(path=path, why="binary", unread=is_code or path in self._task.paths)

    def too_large(self, path: str) -> Omission:
        is_table = _TABLE.search(path) and not is_program(path) and path not in self._task.paths
        return Omission(path=path, why=f"over {MAX_FILE_BYTES / 1e6:g} MB", unread=not is_table)

    def _submodule(self, entry: Entry) -> Omission:
        path, base = entry.path, self._task.base
        was = self._trees.nodes(base).get(path) if base else None
        if path in self._task.paths or not was or was.mode != SUBMODULE or was.digest == entry.digest:
            return Omission(path=path, why="a submodule", unread=path in self._task.paths or bool(base))
        old, new = (submodules.state(self._trees.objects, digest) for digest in (was.digest, entry.digest))
        if old.commit != new.commit:
            return Omission(path=path, why="a submodule", unread=True)
        why = "uncommitted work in a submodule, which -C can verify by itself"
        return Omission(path=path, why=why, unread=True)


def storable(path: str) -> str:
    """A name with any bytes that are not UTF-8 written as `\\xe9`."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")
