"""Running a pair in the user's checkout: one at a time, and with its edits saved however it stops."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from types import FrameType
from typing import cast

from rebut.core.debate import Debate
from rebut.core.events import Event
from rebut.engine.journal import now
from rebut.engine.launcher import Launcher
from rebut.engine.project import Project
from rebut.engine.result import Result
from rebut.errors import InputError, RebutError
from rebut.formats.pair.checkout import Checkout
from rebut.formats.pair.debate import Pair
from rebut.formats.pair.events import PairOpened
from rebut.formats.pair.ratchet.folder import GENERATIVE
from rebut.formats.pair.ratchet.folders import Folders

_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGTERM)


def open_pair(launcher: Launcher, opened: PairOpened) -> str:
    project, stem = launcher.project, f"{opened.terms.pair}-{now():%Y%m%dT%H%M%S}"
    with project.locks.exclusive("pairs"):
        require_no_other(project)
        ids = (f"{stem}-{n}" if n > 1 else stem for n in count(1))
        id = next(id for id in ids if not project.is_logged(id) and not Folders(project.root).holds(id))
        launcher.claim(id)
        debate = project.mailbox.open(Pair(id), opened, *launcher.joins())
    # Better to hear now that the folder cannot be written than after the last round.
    project.mailbox.write_record(debate)
    return id


def require_no_other(project: Project, own: str | None = None) -> None:
    """Whatever changes during a generative turn counts as that turn's edit, and is undone with it."""
    for other in project.debates():
        if other.format == "pair" and other.id != own and other.status in ("running", "waiting"):
            raise InputError(
                f"The pair {other.id} is {other.status} in this checkout, and their edits would mix. "
                "Wait for its end, stop it, or work in another `git worktree`."
            )


def run(launcher: Launcher, id: str) -> Result:
    checkout = Checkout(launcher.project.root)

    def cut_short(debate: Debate) -> Sequence[Event]:
        pair = cast(Pair, debate)
        if not pair.attempt.editing_from or launcher.options.get("detach") or pair.seats[GENERATIVE].is_open:
            return ()
        return checkout.moved(pair, late=False)

    with _signals_as_ctrl_c():
        try:
            launcher.run(id)
        finally:
            # Saved at once, so that what the user changes from now on is not taken for the seat's work.
            with suppress(RebutError):
                launcher.project.mailbox.change(id, cut_short)
    return launcher.project.result(id)


@contextmanager
def _signals_as_ctrl_c() -> Iterator[None]:
    """A closed terminal or a `kill` would end the process before the edits are saved."""

    def interrupt(_: int, frame: FrameType | None) -> None:
        for number in taken:  # A closing terminal sends more than one.
            signal.signal(number, signal.SIG_IGN)
        # The event loop's own handler ends the agents first.
        handler = signal.getsignal(signal.SIGINT)
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _ENDING_SIGNALS if is_main and signal.getsignal(number) is signal.SIG_DFL]
    for number in taken:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
