"""What a token may do in one repository, and what it may see."""

from dataclasses import dataclass

from rebut.core.debate import Debate
from rebut.core.events import Event, TurnAccepted, TurnRefused
from rebut.errors import InputError
from rebut.store.codec import encode
from rebut.store.protocols import Row
from rebut.team.postgres.tokens import READ, Token
from rebut.team.remote_log import WITHHELD


class Forbidden(InputError):
    pass


@dataclass(frozen=True)
class Access:
    token: Token
    repository: str

    def __post_init__(self) -> None:
        if not self.token.covers(self.repository):
            raise Forbidden(
                f"The token {self.token.name!r} is not for the repository {self.repository}. "
                "Ask for one that is, or set REBUT_REPOSITORY."
            )

    def require(self, scope: str) -> None:
        if not self.token.has(scope):
            raise Forbidden(
                f"The token {self.token.name!r} lacks the scope {scope!r}. Ask for one that has it."
            )

    def may_read(self, debate: Debate) -> bool:
        """A token for a seat reads the debates in which that seat is open."""
        is_seated = (seat.is_open and self.token.has(f"seat:{name}") for name, seat in debate.seats.items())
        return self.token.has(READ) or any(is_seated)

    def require_seat(self, debate: Debate, seat: str) -> None:
        self.require(f"seat:{seat}")
        if not self.may_read(debate):
            self.require(READ)
        if seat not in debate.seats:
            raise InputError(f"{debate.id} has no seat {seat!r}. Use one of: {', '.join(debate.seats)}.")
        if not debate.seats[seat].is_open and not debate.closed:
            raise Forbidden(f"An agent fills the seat {seat!r}. Take an open one.")

    def rows(self, debate: Debate, after: int, seat: str | None) -> list[Row]:
        """With a stand-in for each event that a blind phase hides, apart from the seat's own."""
        if seat is not None:
            self.require_seat(debate, seat)
        elif not self.may_read(debate):
            self.require(READ)

        def row(place: int, event: Event) -> Row:
            is_own = isinstance(event, TurnAccepted | TurnRefused) and event.seat == seat
            if place in debate.public_events or is_own:
                return encode(event)
            return Row(WITHHELD, event.model_dump_json(include={"at"}))

        return [row(place, event) for place, event in enumerate(debate.events) if place >= after]
