"""Getting a debate's id from a person who gave none."""

from rebut.errors import InputError
from rebut.ui.cli.output import NONE_YET, line, on_terminal

MOST_OFFERED = 500


def can_ask(as_json: bool) -> bool:
    return on_terminal() and not as_json


def given_or_picked(id: str | None, root: str | None, as_json: bool) -> str | None:
    """None if the person cancels."""
    if id is None and can_ask(as_json):
        return pick(root)
    if not id:
        raise InputError("The debate's ID is missing. `rebut list` has them all.")
    return id


def pick(root: str | None) -> str | None:
    from rebut.engine.project import debates
    from rebut.ui.cli.questions import Choice, choose

    if not (listings := debates(root=root)):
        raise InputError(NONE_YET)
    older = f" These are the newest {MOST_OFFERED}; `rebut list` has all." * (len(listings) > MOST_OFFERED)
    return choose(f"Which debate?{older}", [Choice(line(one), one.id) for one in listings[:MOST_OFFERED]])
