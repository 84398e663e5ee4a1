"""The mailbox of a project that has a team's server."""

import json
import secrets
from pathlib import Path
from typing import Any

from rebut.core.answers import Answer, Refusal
from rebut.core.debate import Debate
from rebut.core.events import Event, Turn
from rebut.core.steps import Due
from rebut.engine.journal import D, Journal
from rebut.engine.mailbox import Mailbox, Receipt
from rebut.errors import InputError
from rebut.git.secrets import hidden_in
from rebut.team.remote_backend import Team, in_background


class RemoteMailbox(Mailbox):
    """The server applies deadlines and hides blind turns, and a worker checks each turn."""

    def __init__(self, root: Path, journal: Journal, team: Team) -> None:
        super().__init__(root, journal)
        self._team = team
        self._seats: dict[str, RemoteMailbox] = {}

    def open(self, empty: D, *events: Event) -> D:
        frozen = empty.after(*events).frozen if self._team.is_shared(empty.format) else {}
        if frozen and (path := next(filter(hidden_in(self.root), frozen), None)):
            raise InputError(f"{path} is a secret file, and those are never shared with a team.")
        return super().open(empty, *events)

    def look(self, id: str) -> Debate:
        return self._journal.read(id) if self._team.holds(id) else super().look(id)

    async def wait(
        self, id: str, seat: str, timeout: float | None = None, *, or_interrupted: bool = False
    ) -> Debate:
        reader = self._as_seat(seat) if self._team.holds(id) else self
        return await Mailbox.wait(reader, id, seat, timeout, or_interrupted=or_interrupted)

    async def submit(self, id: str, seat: str, answer: Answer, *, answering: Due | None = None) -> Receipt:
        if not self._team.holds(id):
            return await super().submit(id, seat, answer, answering=answering)
        brief = {"phase": answering.phase, "round": answering.round} if answering else {}
        said = await self._send(id, {"seat": seat, "answer": answer, **brief})
        debate = self._as_seat(seat).look(id)
        turn = next((turn for turn in debate.turns if turn.number == said["number"]), None)
        return Receipt(debate, turn, tuple(said["rejected"]), said["out_of_turn"], said["repeated"])

    async def rehearse(self, id: str, seat: str, answer: Answer) -> Turn:
        if not self._team.holds(id):
            return await super().rehearse(id, seat, answer)
        said = await self._send(id, {"seat": seat, "answer": answer, "dry_run": True})
        if said["rejected"]:
            raise Refusal(*said["rejected"])
        return self.look(id).phases[said["phase"]].model_validate_json(json.dumps(said["turn"]))

    async def _send(self, id: str, request: dict[str, Any]) -> dict[str, Any]:
        path = f"debates/{id}/turns/{secrets.token_hex(16)}"
        while not (answer := await in_background(lambda: self._team.server.ask("PUT", path, request))):
            pass  # Each request has waited for a while.
        return dict(answer)

    def _as_seat(self, seat: str) -> "RemoteMailbox":
        if seat not in self._seats:
            team = self._team.as_seat(seat)
            self._seats[seat] = RemoteMailbox(self.root, Journal(None, team.backend), team)
        return self._seats[seat]
