"""Removing from rebut's object store whatever no debate needs."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rebut.files import STATE_FOLDER, writing
from rebut.git.objects import Objects, object_id
from rebut.text.kinds import is_program

LARGE_DATA_BYTES = 100_000
LARGE_CODE_BYTES = 1_000_000


@dataclass(frozen=True)
class Needed:
    """Ids, of which any that name no stored tree are passed over."""

    whole: set[str]
    without_large_files: set[str]


def size(root: Path) -> int:
    total = 0
    for objects in _stores(root):
        for folder, _, names in os.walk(objects.folder / "objects"):
            for name in names:
                with suppress(FileNotFoundError):
                    total += Path(folder, name).stat().st_size
    return total


def sweep(root: Path, grace: Callable[[], float], needed: Callable[[], Needed]) -> None:
    """Both are asked once nobody can write. A tree saved in the last `grace` seconds is kept."""
    for objects in _stores(root):
        with writing(objects.folder), objects.pins.pruning():
            # Pins before events: a writer lets go of its pin only once its event is stored.
            pinned = objects.pins.pinned(grace())
            trees = needed()
            _keep_only(objects, _reachable(objects, Needed(trees.whole | pinned, trees.without_large_files)))


def _stores(root: Path) -> list[Objects]:
    stores = (Objects(root, algorithm, None) for algorithm in ("sha1", "sha256"))
    # A checkout can hold links, and rebut must not be led to delete through one.
    real = os.path.realpath(root / STATE_FOLDER)
    return [s for s in stores if s.packs.is_dir() and s.packs.resolve().is_relative_to(real)]


def _stored(objects: Objects) -> dict[str, tuple[str, int]]:
    """The type and size of each object."""
    rows = objects.run("cat-file", "--batch-all-objects", "--unordered", "--batch-check").decode()
    return {digest: (kind, int(size)) for digest, kind, size in map(str.split, rows.splitlines())}


def _reachable(objects: Objects, needed: Needed) -> set[str]:
    stored = _stored(objects)

    def is_small(name: str, digest: str) -> bool:
        kind, size = stored[digest]
        return kind == "tree" or size <= (LARGE_CODE_BYTES if is_program(name) else LARGE_DATA_BYTES)

    kept: set[str] = set()
    for roots, is_kept in ((needed.whole, lambda *_: True), (needed.without_large_files, is_small)):
        found = roots & stored.keys()
        while found := found - kept:
            kept |= found
            rows = _rows(objects, (digest for digest in found if stored[digest][0] == "tree"))
            found = {digest for name, digest in rows if digest in stored and is_kept(name, digest)}
    return kept


def _rows(objects: Objects, trees: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Read here, since git's own walk would not enter the tree that stands for a submodule's edits."""
    row = re.compile(rb"\d+ ([^\0]*)\0(.{%d})" % (len(object_id(objects.algorithm, b"")) // 2), re.DOTALL)
    for _, pieces in objects.stream(list(trees)):
        yield from ((os.fsdecode(name), digest.hex()) for name, digest in row.findall(b"".join(pieces)))


def _keep_only(objects: Objects, kept: set[str]) -> None:
    for file in objects.packs.parent.glob("??/*"):
        if file.parent.name + file.name not in kept:
            file.unlink()
    for index in list(objects.packs.glob("*.idx")):
        listing = objects.run("show-index", f"--object-format={objects.algorithm}", stdin=index.read_bytes())
        held = {line.split()[1] for line in listing.decode().splitlines()}
        if held <= kept:
            continue
        # The new pack is in place before the old one goes, so a reader or a crash finds every object.
        if wanted := sorted(held & kept):
            options = ("--quiet", "--window=0", str(objects.packs / "pack"))
            objects.run("-c", "core.fsync=pack,pack-metadata", "pack-objects", *options, stdin=_lines(wanted))
        index.unlink()
    # What a writer that was killed has left, and the packs whose index has just gone.
    for file in list(objects.packs.iterdir()):
        if not file.with_suffix(".idx").exists():
            file.unlink()


def _lines(words: Iterable[str]) -> bytes:
    return "".join(f"{word}\n" for word in words).encode()
