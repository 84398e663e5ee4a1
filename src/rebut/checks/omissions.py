"""Why a file is left out of a scope, and whether the rest can then still be called safe."""

import re
from collections.abc import Sequence

from rebut.core.kinds import is_program
from rebut.core.scope import Omission, ReadScope
from rebut.trees import patterns, submodules
from rebut.trees.frozen import Entry, Trees
from rebut.trees.objects import SUBMODULE
from rebut.trees.secrets import hidden_in, is_hidden
from rebut.trees.text import decode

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
        self._excluded = patterns.matching(trees, task.exclude, paths)
        # With a base, only its marks count: a change must not hide a file by calling it generated.
        self._generated = patterns.marked(trees, task.base or task.tree, "linguist-generated", paths)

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
