"""What only a verify logs."""

from rebut.core.code import Guard
from rebut.core.events import Event, Opened
from rebut.formats.verify.rules.waivers import Waiver


class VerifyOpened(Opened):
    goal: str
    """The user's own words; empty when they gave none."""
    tree: str
    base: str | None = None
    base_name: str = ""
    paths: tuple[str, ...] = ()
    listing: tuple[str, ...] = ()
    """The files that the explorer may choose from, where the user fixed none."""
    debaters: tuple[str, ...]
    rounds: int
    room: int
    """Tokens of code in one brief. Fixed here, so that the parts stay the same if the agents change."""
    guards: tuple[Guard, ...] = ()
    require_runs: bool = False
    waivers: tuple[Waiver, ...] = ()
    record: str


class Waived(Event):
    waiver: Waiver
