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
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import IO

_TYPES = {b"tree": 2, b"blob": 3}
_PIECE_BYTES = 2**20


def entry(kind: bytes, data: bytes) -> bytes:
    # Level 0 only frames the data: compressing it would be most of the cost.
    return _entry_header(kind, len(data)) + zlib.compress(data, 0)


def pack(entries: Mapping[str, bytes], algorithm: str) -> list[bytes]:
    """The pieces of a pack, from entries by object id."""
    return _sealed([_pack_header(len(entries)), *entries.values()], algorithm)


def install(entries: Mapping[str, bytes], algorithm: str, folder: Path) -> None:
    """Write a pack of under 2 GB, then the index that makes git see it."""
    pieces = pack(entries, algorithm)
    offsets = accumulate(map(len, pieces))
    places = {id: (zlib.crc32(data), at) for (id, data), at in zip(entries.items(), offsets, strict=False)}
    _draft(folder, pieces).replace(folder / f"pack-{pieces[-1].hex()}.pack")
    _index(places, pieces[-1], algorithm, folder)


def install_large(file: IO[bytes], size: int, id: str, algorithm: str, folder: Path) -> bool:
    """Write a pack of one file, a piece at a time. False if that is no longer the object `id`."""
    start, crc = _pack_header(1), 0
    content, checksum = hashlib.new(algorithm, b"blob %d\0" % size), hashlib.new(algorithm, start)

    def framed() -> Iterator[bytes]:
        framer = zlib.compressobj(0)
        yield _entry_header(b"blob", size)
        while data := file.read(_PIECE_BYTES):
            content.update(data)
            yield framer.compress(data)
        yield framer.flush()

    def pieces() -> Iterator[bytes]:
        nonlocal crc
        yield start
        for piece in framed():
            checksum.update(piece)
            crc = zlib.crc32(piece, crc)
            yield piece
        yield checksum.digest()

    draft = _draft(folder, pieces())
    if content.hexdigest() != id:
        draft.unlink()
        return False
    draft.replace(folder / f"pack-{checksum.hexdigest()}.pack")
    _index({id: (crc, len(start))}, checksum.digest(), algorithm, folder)
    return True


def _pack_header(count: int) -> bytes:
    return struct.pack(">4sII", b"PACK", 2, count)


def _entry_header(kind: bytes, size: int) -> bytes:
    header, size = bytearray([_TYPES[kind] << 4 | size & 0x0F]), size >> 4
    while size:
        header[-1] |= 0x80
        header.append(size & 0x7F)
        size >>= 7
    return bytes(header)


def _index(places: Mapping[str, tuple[int, int]], checksum: bytes, algorithm: str, folder: Path) -> None:
    """`places` holds the CRC and the offset of each object's entry."""
    ids = sorted(places)
    index = [
        struct.pack(">4sI", b"\xfftOc", 2),
        _words([bisect_right(ids, f"{first:02x}g") for first in range(256)]),
        bytes.fromhex("".join(ids)),
        _words([places[id][0] for id in ids]),
        _words([places[id][1] for id in ids]),
        checksum,
    ]
    _draft(folder, _sealed(index, algorithm)).replace(folder / f"pack-{checksum.hex()}.idx")


def _words(numbers: Sequence[int]) -> bytes:
    return struct.pack(f">{len(numbers)}I", *numbers)


def _sealed(pieces: list[bytes], algorithm: str) -> list[bytes]:
    checksum = hashlib.new(algorithm)
    for piece in pieces:
        checksum.update(piece)
    return [*pieces, checksum.digest()]


def _draft(folder: Path, pieces: Iterable[bytes]) -> Path:
    with tempfile.NamedTemporaryFile(dir=folder, prefix="tmp_", buffering=2**20, delete=False) as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())
    return Path(file.name)
