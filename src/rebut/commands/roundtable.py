"""Opening a roundtable."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from rebut.commands.launcher import archive_folder, new_id
from rebut.commands.project import Project
from rebut.commands.requests import RoundtableRequest, checked_id
from rebut.core.events import Joined, Seat
from rebut.engine.result import Result
from rebut.errors import InputError
from rebut.formats.roundtable.debate import Roundtable, RoundtableOpened, Started
from rebut.text.quoting import one_line

MAX_SEATS = 100
MAX_ROUNDS = 1000
MAX_NAME_CHARS = 100
MAX_JSON_CHARS = 2_000_000


def roundtable(project: Project, request: RoundtableRequest) -> Result:
    """Have `seats` argue over `subject`, which is text or any JSON value.

    With `agents`, argue to the end. Without, return at once: every seat is open for `wait` and `say`.
    """
    id, seats = request.id or new_id(Roundtable.format), [{"id": name} for name in request.seats]
    with project.launcher(request) as launcher:
        timeout = launcher.turn_timeout if request.agents else request.turn_timeout
        opened = opening(id, seats, rounds=request.rounds, max_chars=request.max_chars, turn_timeout=timeout)
        started = Started(reference=storable(request.subject, "The subject"))
        if not request.agents:
            project.mailbox.open(Roundtable(id), opened, *open_seats(opened), started)
            return project.result(id)
        launcher.assign(request.seats)
        launcher.prepare()
        launcher.claim(id)
        opened = opened.model_copy(update={"unconfined": launcher.unconfined})
        project.mailbox.open(Roundtable(id), opened, *launcher.joins(), started)
        launcher.run(id)
    return project.result(id)


def opening(
    id: str,
    agents: Sequence[Mapping[str, Any]],
    *,
    rounds: int = 2,
    max_chars: int | None = None,
    turn_timeout: float | None = None,
    config: Mapping[str, Any] | None = None,
) -> RoundtableOpened:
    """The first event of a roundtable. Each of `agents` has the seat's name as its `id`."""
    names = [agent["id"] for agent in agents]
    if not 0 < len(names) <= MAX_SEATS:
        raise InputError(f"There are {len(names)} agents. List 1 to {MAX_SEATS}.")
    for name in names:
        if not 0 < len(name) <= MAX_NAME_CHARS or name != one_line(name):
            raise InputError(
                f"{name[:100]!r} cannot name an agent. Use one line of 1 to {MAX_NAME_CHARS} characters."
            )
        if names.count(name) > 1:
            raise InputError(f"The agent {name!r} is listed twice. Give each its own id.")
    limits = {
        "rounds": (rounds, MAX_ROUNDS),
        "max_chars": (max_chars, 10**9),
        "turn_timeout": (turn_timeout, 10**9),
    }
    for name, (value, most) in limits.items():
        if value is not None and not 0 < value <= most:
            raise InputError(f"{name} is {value}. Give a number above 0, up to {most:,}.")
    return RoundtableOpened(
        folder=archive_folder(checked_id(id)),
        rounds=rounds,
        max_chars=max_chars,
        turn_timeout=turn_timeout,
        agents=storable(dict(zip(names, agents, strict=True)), "The list of agents"),
        config=storable(config or {}, "The config"),
    )


def open_seats(opened: RoundtableOpened) -> list[Joined]:
    return [Joined(seat=Seat(name=name)) for name in opened.agents]


def storable(value: Any, what: str) -> Any:
    """A JSON value as the log will give it back."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{what} is not a JSON value ({error}). Give text, or plain JSON.") from None
    if len(text) > MAX_JSON_CHARS:
        raise InputError(f"{what} is over {MAX_JSON_CHARS:,} characters. Name a file in place of its text.")
    return json.loads(text.encode(errors="replace"))
