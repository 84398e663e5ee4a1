"""rebut's own git object store.

It borrows committed content from the user's repository when reading, and never sees that repository
when writing: git would otherwise touch the user's copy of an object, or lean on one that `git gc` may
prune. Objects are named by content and there is no index, so any number of processes may write at once.
"""

import hashlib
import os
import re
import shutil
import tempfile
from collections import deque
from collections.abc import Container, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from rebut.errors import InputError, RebutError
from rebut.files import STATE_FOLDER, state_folder, writing
from rebut.git import packfile
from rebut.git.git import GitError, git, records, streamed
from rebut.git.pins import Pins

FILE, PROGRAM, LINK, SUBMODULE, FOLDER = "100644", "100755", "120000", "160000", "40000"
MAX_NEW_BYTES = 1_000_000_000

# As in git: a few objects are kept loose, so that packs do not pile up.
_FEW_OBJECTS = 100
_MOST_IN_MEMORY = 64_000_000
_PIECE_BYTES = 2**20


class Node(NamedTuple):
    mode: str
    digest: str


def object_id(algorithm: str, data: bytes, kind: bytes = b"blob") -> str:
    hasher = hashlib.new(algorithm, b"%s %d\0" % (kind, len(data)))
    hasher.update(data)
    return hasher.hexdigest()


def listed_nodes(listing: bytes) -> dict[str, Node]:
    """From the output of `git ls-tree -z`."""
    rows = (row.split("\t", 1) for row in records(listing))
    return {path: Node(facts[:6], facts.rpartition(" ")[2]) for facts, path in rows}


class Objects:
    def __init__(self, root: Path, algorithm: str, lender: Path | None) -> None:
        self.algorithm = algorithm
        self.folder = root / STATE_FOLDER / "trees" / algorithm
        self.packs = self.folder / "objects" / "pack"
        self.pins = Pins(self.folder)
        self._root = root
        quoted = str(lender).replace("\\", "\\\\").replace('"', '\\"')
        self._borrowing = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{quoted}"'} if lender else {}

    def read(self, *args: str, stdin: bytes = b"") -> bytes:
        """Run a git command that only reads."""
        try:
            return self.run(*args, stdin=stdin, env=self._borrowing)
        except GitError as error:
            raise lost(error.said) from None

    def run(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        self.create()
        return git(self._root, *args, stdin=stdin, env={"GIT_DIR": str(self.folder), **(env or {})})

    def nodes(self, tree: str) -> dict[str, Node]:
        return listed_nodes(self.list_tree(tree))

    def list_tree(self, tree: str, *options: str) -> bytes:
        if not re.fullmatch("[0-9a-f]{40,64}", tree):
            raise lost(f"{tree!r} is not a tree id")
        return self.read("ls-tree", "-r", "-z", "--full-tree", *options, tree)

    def blobs(self, digests: Iterable[str]) -> dict[str, bytes]:
        wanted = list(dict.fromkeys(digests))
        return {digest: b"".join(pieces) for digest, pieces in self.stream(wanted)}

    def stream(self, digests: Sequence[str]) -> Generator[tuple[str, Iterator[bytes]], None, None]:
        """Each object's content in pieces, which are passed over once the next object is taken."""
        if not digests:
            return
        self.create()
        env = {"GIT_DIR": str(self.folder), **self._borrowing}
        wanted = "\n".join(digests).encode()
        with streamed(self._root, "cat-file", "--batch", "--buffer", stdin=wanted, env=env) as output:
            for digest in digests:
                size = output.readline().rstrip().rpartition(b" ")[2]
                if not size.isdigit():
                    raise lost(f"{digest} is missing")
                pieces = _pieces(output, int(size), digest)
                yield digest, pieces
                deque(pieces, maxlen=0)
                output.read(1)

    def store(self, entries: Mapping[str, bytes]) -> None:
        if len(entries) > _FEW_OBJECTS:
            with writing(self.folder):
                packfile.install(entries, self.algorithm, self.packs)
        elif entries:
            self.run("unpack-objects", "-q", stdin=b"".join(packfile.pack(entries, self.algorithm)))

    def create(self) -> None:
        if self.folder.is_dir():
            return
        state_folder(self._root)
        with writing(self.folder):
            self.folder.parent.mkdir(exist_ok=True)
            # Made aside and renamed, so nobody sees half a store. Mode 0700, as it holds secret files.
            draft = Path(tempfile.mkdtemp(dir=self.folder.parent))
        try:
            git(draft, "init", "--quiet", "--bare", "--template=", f"--object-format={self.algorithm}")
            with suppress(OSError):  # Another process was first.
                draft.rename(self.folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


class Pack:
    """New objects, gathered in memory and stored together: a file for each would take seconds."""

    def __init__(self, objects: Objects) -> None:
        self.algorithm = objects.algorithm
        self._objects = objects
        objects.create()
        self._lock = objects.pins.writing()
        stored = objects.run("cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)")
        self._known = set(stored.decode().split())
        self._entries: dict[str, bytes] = {}
        self._size = self._stored_size = 0

    def add(self, data: bytes, kind: bytes = b"blob", *, borrow: Container[str] = ()) -> str:
        """The id of `data`, which is stored unless it can be borrowed."""
        digest = object_id(self.algorithm, data, kind)
        if digest not in self._known and digest not in borrow:
            self._count(digest, len(data))
            self._entries[digest] = packfile.entry(kind, data)
            if self._size - self._stored_size > _MOST_IN_MEMORY:
                self._flush()
        return digest

    def add_large(self, file: IO[bytes], *, borrow: Container[str] = ()) -> str:
        """As `add`, for a file that need not fit in memory."""
        size = os.fstat(file.fileno()).st_size
        hasher = hashlib.new(self.algorithm, b"blob %d\0" % size)
        while piece := file.read(_PIECE_BYTES):
            hasher.update(piece)
        digest = hasher.hexdigest()
        if digest in self._known or digest in borrow:
            return digest
        self._count(digest, size)
        file.seek(0)
        with writing(self._objects.folder):
            if not packfile.install_large(file, size, digest, self.algorithm, self._objects.packs):
                raise InputError(
                    f"{file.name} changed while it was read. Try again, or list it in .gitignore."
                )
        return digest

    def save(self, nodes: Mapping[str, Node]) -> str:
        """Store the tree of `nodes` and all that was added, and give the tree's id. This ends the pack."""
        tree = self.add_tree(nodes)
        self._flush()
        self._objects.pins.add(tree)
        self._lock.release()
        return tree

    def _count(self, digest: str, size: int) -> None:
        self._known.add(digest)
        self._size += size
        if self._size > MAX_NEW_BYTES:
            raise InputError(
                f"The project has over {MAX_NEW_BYTES / 1e9:g} GB of uncommitted files. "
                "List data and build folders in .gitignore."
            )

    def _flush(self) -> None:
        self._objects.store(self._entries)
        self._entries, self._stored_size = {}, self._size

    def add_tree(self, nodes: Mapping[str, Node]) -> str:
        here: dict[str, Node] = {}
        below: dict[str, dict[str, Node]] = {}
        for path, node in nodes.items():
            name, _, rest = path.partition("/")
            if rest:
                below.setdefault(name, {})[rest] = node
            else:
                here[name] = node
        here |= {name: Node(FOLDER, self.add_tree(inner)) for name, inner in below.items()}
        # git sorts a folder as if its name ended in a slash.
        rows = sorted((os.fsencode(name + "/" * (node.mode == FOLDER)), node) for name, node in here.items())
        lines = (
            b"%s %s\0%s" % (n.mode.encode(), key.rstrip(b"/"), bytes.fromhex(n.digest)) for key, n in rows
        )
        return self.add(b"".join(lines), b"tree")


def _pieces(output: IO[bytes], size: int, digest: str) -> Iterator[bytes]:
    while size:
        if not (piece := output.read(min(size, _PIECE_BYTES))):
            raise lost(f"{digest} is damaged")
        size -= len(piece)
        yield piece


def lost(detail: str) -> RebutError:
    return RebutError(
        f"A frozen tree cannot be read ({detail}). Either .rebut/trees was removed, or an old debate's large "
        "files were pruned, or the repository lacks the commit that the tree came from. "
        "Fetch that commit in full, or start a new debate."
    )
