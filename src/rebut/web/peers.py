"""Who is at the other end of a loopback connection. Only Linux tells."""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

_TABLES = {"/proc/net/tcp": b"", "/proc/net/tcp6": bytes(10) + b"\xff\xff"}
"""Each with what precedes an IPv4 address in it."""
_READS = 3
"""A table that changes while it is read can skip a row."""


def are_known() -> bool:
    # Under WSL the browser is a Windows program, which comes through a relay.
    return os.access("/proc/net/tcp", os.R_OK) and "microsoft" not in os.uname().release.lower()


def is_own(client: tuple[str, int], server: tuple[str, int]) -> bool:
    """Whether this user has the socket that is connected from `client` to `server`."""
    for table, prefix in [*_TABLES.items()] * _READS:
        ends = f" {_written(prefix, *client)} {_written(prefix, *server)} "
        with suppress(OSError), Path(table).open() as rows:
            for row in rows:
                # A socket that was closed has no inode, and is listed as root's.
                if ends in row and (columns := row.split())[9] != "0":
                    return int(columns[7]) == os.geteuid()
    return False


def _written(prefix: bytes, host: str, port: int) -> str:
    address = prefix + socket.inet_aton(host)
    words = (int.from_bytes(address[at : at + 4], sys.byteorder) for at in range(0, len(address), 4))
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"
