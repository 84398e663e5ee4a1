"""A network namespace that has loopback and nothing else, so that a real agent CLI can reach only a mock."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

UNSHARE = ("unshare", "--user", "--map-current-user", "--keep-caps", "--net")

# Raises loopback, hands a listening socket out, and keeps the namespace alive until its stdin closes.
_HOLDER = """
import fcntl, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
listener, channel = socket.create_server(("127.0.0.1", 0)), socket.socket(fileno=0)
socket.send_fds(channel, [b"."], [listener.fileno()])
listener.close()
channel.recv(1)
"""


@dataclass(frozen=True)
class Loopback:
    listener: socket.socket
    """Bound inside, and usable from here: a server on it shares the test's memory."""
    enter: tuple[str, ...]
    """Put this before a command to run it inside."""


def can_isolate():
    try:
        return subprocess.run([*UNSHARE, "nsenter", "--version"], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


@contextmanager
def loopback_only():
    ours, theirs = socket.socketpair()
    with (
        subprocess.Popen([*UNSHARE, sys.executable, "-IS", "-c", _HOLDER], stdin=theirs, env={}) as holder,
        ours,
    ):
        theirs.close()
        _, [descriptor], _, _ = socket.recv_fds(ours, 1, 1)
        enter = ("nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials")
        with socket.socket(fileno=descriptor) as listener:
            yield Loopback(listener, enter)
