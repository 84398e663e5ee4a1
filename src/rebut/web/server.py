"""One server for each project, in whichever process came first.

That process holds a lock on the project's port file, which the system releases however it ends; the others
wait for the lock. Until a browser connects, serving costs a socket and a sleeping thread, and no import.
"""

import errno
import os
import select
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from hashlib import sha256
from itertools import cycle, islice
from pathlib import Path
from typing import Literal, Self
from urllib.parse import quote

from rebut.commands.project import Project
from rebut.files import folder_lock, lock
from rebut.web import peers

HOST = "127.0.0.1"
PORTS = range(20_000, 30_000)
"""Below the system's ephemeral ports."""

_TAKEOVER_SECONDS = 0.5
_STOP_SECONDS = 5.0
_PORTS_TRIED = 50


def card_url(root: str | Path, id: str | None = None) -> str:
    """The URL of one debate, or with no id of the list, whether or not the page is being served."""
    return _url(root, port_of(root), id)


def _url(root: str | Path, port: int, id: str | None) -> str:
    return f"http://{HOST}:{port}{_base(root)}" + (f"?task_id={quote(id, safe='')}" if id else "")


def _base(root: str | Path) -> str:
    """Where the system cannot say who connects, the address holds a secret."""
    return "/" if peers.are_known() else f"/{_secret(_port_file(root).with_suffix('.key'))}/"


@cache
def _secret(file: Path) -> str:
    fresh = os.urandom(16).hex()
    with (
        suppress(OSError),  # With a read-only home, it is this process's alone.
        folder_lock(file.parent),
        os.fdopen(os.open(file, os.O_RDWR | os.O_CREAT, 0o600), "r+") as kept,
    ):
        if known := kept.read():
            return known
        kept.write(fresh)
    return fresh


def port_of(root: str | Path) -> int:
    """The port on which the project was last served; before that, a hash of its path."""
    with suppress(OSError, ValueError):
        if (port := int(_port_file(root).read_text())) in PORTS:
            return port
    return PORTS[int(_digest(root), 16) % len(PORTS)]


def _port_file(root: str | Path) -> Path:
    """Outside the project: an agent starts `rebut mcp` in every folder, and must leave no trace there."""
    from platformdirs import user_state_path

    return user_state_path("rebut") / "ports" / _digest(root)


def _digest(root: str | Path) -> str:
    return sha256(os.fsencode(Path(root).resolve())).hexdigest()[:24]


class Page:
    """Entering never fails: where nothing may listen, `mode` is "off" and `error` says why."""

    def __init__(self, root: str | Path, open_project: Callable[[Path], Project] = Project) -> None:
        self.root, self._open_project = Path(root).resolve(), open_project
        self.port = port_of(self.root)
        self.mode: Literal["own", "reuse", "off"] = "off"
        self.error = ""
        self._held = ExitStack()
        self._closing = threading.Event()

    def url(self, id: str | None = None) -> str:
        return _url(self.root, self.port, id)

    def __enter__(self) -> Self:
        self._stop_reader, self._stop_writer = os.pipe()
        self._thread = threading.Thread(target=self._serve, args=[self._claim()], name="page", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        os.close(self._stop_writer)
        # Browsers are sent the last state first, or they would never see the verdict.
        self._thread.join(_STOP_SECONDS)

    def _serve(self, listener: socket.socket | None) -> None:
        with self._held:
            self._held.callback(os.close, self._stop_reader)
            while not listener:
                if self._closing.wait(_TAKEOVER_SECONDS):
                    return
                listener = self._claim()
            poll = select.poll()
            poll.register(listener, select.POLLIN)
            poll.register(self._stop_reader, select.POLLIN)
            poll.poll()
            if not self._closing.is_set():
                from rebut.web.site import serve

                serve(self.root, self._open_project, listener, self._closing, _base(self.root))

    def _claim(self) -> socket.socket | None:
        """Listen on the project's port, unless another process already serves the page."""
        file = _port_file(self.root)
        with ExitStack() as held, ExitStack() as claiming:
            # So that whoever finds the port file locked also finds the port in it.
            with suppress(OSError):
                claiming.enter_context(folder_lock(file.parent))
            self.port = port_of(self.root)
            with suppress(OSError):  # With a read-only home, each process serves for itself.
                if not lock(held.enter_context(file.open("a")), wait=False):
                    self.mode = "reuse"
                    return None
            try:
                listener = held.enter_context(_listen(self.port))
            except OSError as error:
                self.mode, self.error = "off", f"Cannot listen on {HOST}: {error.strerror}."
                return None
            self.mode, self.error, self.port = "own", "", listener.getsockname()[1]
            with suppress(OSError):
                file.write_text(str(self.port))
            self._held.enter_context(held.pop_all())
            return listener


def _listen(port: int) -> socket.socket:
    """On this port or, where another program has it, the next that is free."""
    start = PORTS.index(port)
    for candidate in islice(cycle(PORTS), start, start + _PORTS_TRIED):
        try:
            return socket.create_server((HOST, candidate))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
    raise OSError(errno.EADDRINUSE, f"port {port} and the next {_PORTS_TRIED - 1} are in use")
