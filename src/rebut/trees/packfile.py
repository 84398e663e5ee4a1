"""Git's pack and index formats (`man gitformat-pack`).

Written here, like the tree encoder in objects.py, because a freeze of 10,000 files should take about a
second. dulwich needs over three times the CPU time to write the same objects, and `git index-pack` would
unpack and hash everything a second time.
"""

import hashlib
import os
import struct
import tempfile
import zlib
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path

_TYPES = {b"tree": 2, b"blob": 3}


def entry(kind: bytes, data: bytes) -> bytes:
    header, size = bytearray([_TYPES[kind] << 4 | len(data) & 0x0F]), len(data) >> 4
    while size:
        header[-1] |= 0x80
        header.append(size & 0x7F)
        size >>= 7
    # Level 0 only frames the data: compressing it would be most of the cost.
    return bytes(header) + zlib.compress(data, 0)


def pack(entries: Mapping[str, bytes], algorithm: str) -> list[bytes]:
    """The pieces of a pack, from entries by object id."""
    return _sealed([struct.pack(">4sII", b"PACK", 2, len(entries)), *entries.values()], algorithm)


def install(entries: Mapping[str, bytes], algorithm: str, folder: Path) -> None:
    """Write a pack of under 2 GB, then the index that makes git see it."""
    pieces = pack(entries, algorithm)
    offsets = dict(zip(entries, accumulate(map(len, pieces)), strict=False))
    ids = sorted(entries)
    index = [
        struct.pack(">4sI", b"\xfftOc", 2),
        _words([bisect_right(ids, f"{first:02x}g") for first in range(256)]),
        bytes.fromhex("".join(ids)),
        _words([zlib.crc32(entries[digest]) for digest in ids]),
        _words([offsets[digest] for digest in ids]),
        pieces[-1],
    ]
    _write(folder / f"pack-{pieces[-1].hex()}.pack", pieces)
    _write(folder / f"pack-{pieces[-1].hex()}.idx", _sealed(index, algorithm))


def _words(numbers: Sequence[int]) -> bytes:
    return struct.pack(f">{len(numbers)}I", *numbers)


def _sealed(pieces: list[bytes], algorithm: str) -> list[bytes]:
    checksum = hashlib.new(algorithm)
    for piece in pieces:
        checksum.update(piece)
    return [*pieces, checksum.digest()]


def _write(path: Path, pieces: list[bytes]) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix="tmp_", buffering=2**20, delete=False) as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)
