"""rebut's own git object store.

It borrows committed content from the user's repository when reading, and never sees that repository
when writing: git would otherwise touch the user's copy of an object, or lean on one that `git gc` may
prune. Objects are named by content and there is no index, so any number of processes may write at once.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rebut.errors import InputError, RebutError
from rebut.files import STATE_FOLDER, state_folder, writing
from rebut.trees import packfile
from rebut.trees.git import GitError, git

FILE, PROGRAM, LINK, SUBMODULE, FOLDER = "100644", "100755", "120000", "160000", "40000"
MAX_NEW_BYTES = 1_000_000_000

# As in git: a few objects are kept loose, so that packs do not pile up.
_FEW_OBJECTS = 100


class Node(NamedTuple):
    mode: str
    digest: str


class Objects:
    def __init__(self, root: Path, algorithm: str, lender: Path | None) -> None:
        self.algorithm = algorithm
        self._root = root
        self._folder = root / STATE_FOLDER / "trees" / algorithm
        self._lender = lender

    def read(self, *args: str, stdin: bytes = b"") -> bytes:
        """Run a git command that only reads."""
        quoted = str(self._lender).replace("\\", "\\\\").replace('"', '\\"')
        borrow = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{quoted}"'} if self._lender else {}
        try:
            return self.run(*args, stdin=stdin, env=borrow)
        except GitError as error:
            raise lost(error.said) from None

    def run(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        self._create()
        return git(self._root, *args, stdin=stdin, env={"GIT_DIR": str(self._folder), **(env or {})})

    def blobs(self, digests: Iterable[str]) -> dict[str, bytes]:
        wanted = list(dict.fromkeys(digests))
        output = self.read("cat-file", "--batch", "--buffer", stdin="\n".join(wanted).encode())
        blobs, at = {}, 0
        for digest in wanted:
            start = output.index(b"\n", at) + 1
            size = output[at:start].split()[-1]
            if not size.isdigit():
                raise lost(f"{digest} is missing")
            blobs[digest] = output[start : start + int(size)]
            at = start + int(size) + 1
        return blobs

    def store(self, entries: Mapping[str, bytes]) -> None:
        if len(entries) > _FEW_OBJECTS:
            with writing(self._folder):
                packfile.install(entries, self.algorithm, self._folder / "objects" / "pack")
        elif entries:
            self.run("unpack-objects", "-q", stdin=b"".join(packfile.pack(entries, self.algorithm)))

    def _create(self) -> None:
        if self._folder.is_dir():
            return
        state_folder(self._root)
        with writing(self._folder):
            self._folder.parent.mkdir(exist_ok=True)
            # Made aside and renamed, so nobody sees half a store. Mode 0700, as it holds secret files.
            draft = Path(tempfile.mkdtemp(dir=self._folder.parent))
        try:
            git(draft, "init", "--quiet", "--bare", "--template=", f"--object-format={self.algorithm}")
            with suppress(OSError):  # Another process was first.
                draft.rename(self._folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


class Pack:
    """New objects, gathered in memory and stored by one call: a file for each would take seconds."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        stored = objects.run("cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)")
        self._known = set(stored.decode().split())
        self._entries: dict[str, bytes] = {}
        self._size = 0

    def add(self, data: bytes, kind: bytes = b"blob", *, borrow: Container[str] = ()) -> str:
        """The id of `data`, which is stored unless it can be borrowed."""
        hasher = hashlib.new(self._objects.algorithm, b"%s %d\0" % (kind, len(data)))
        hasher.update(data)
        digest = hasher.hexdigest()
        if digest not in self._known and digest not in borrow:
            self._size += len(data)
            if self._size > MAX_NEW_BYTES:
                raise InputError(
                    f"The project has over {MAX_NEW_BYTES / 1e9:g} GB of uncommitted files. "
                    "List data and build folders in .gitignore."
                )
            self._known.add(digest)
            self._entries[digest] = packfile.entry(kind, data)
        return digest

    def save(self, nodes: Mapping[str, Node]) -> str:
        """Store the tree of `nodes` and all that was added, and give the tree's id."""
        tree = self._add_tree(nodes)
        self._objects.store(self._entries)
        return tree

    def _add_tree(self, nodes: Mapping[str, Node]) -> str:
        here: dict[str, Node] = {}
        below: dict[str, dict[str, Node]] = {}
        for path, node in nodes.items():
            name, _, rest = path.partition("/")
            if rest:
                below.setdefault(name, {})[rest] = node
            else:
                here[name] = node
        here |= {name: Node(FOLDER, self._add_tree(inner)) for name, inner in below.items()}
        # git sorts a folder as if its name ended in a slash.
        rows = sorted((os.fsencode(name + "/" * (node.mode == FOLDER)), node) for name, node in here.items())
        lines = (
            b"%s %s\0%s" % (n.mode.encode(), key.rstrip(b"/"), bytes.fromhex(n.digest)) for key, n in rows
        )
        return self.add(b"".join(lines), b"tree")


def lost(detail: str) -> RebutError:
    return RebutError(
        f"A frozen tree cannot be read ({detail}). Either .rebut/trees was removed, or the repository "
        "lacks the commit that it came from. Fetch that commit in full, or start a new debate."
    )
