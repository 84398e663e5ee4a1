"""A participant's turn."""

from enum import StrEnum
from typing import Annotated

from rebut.core.events import Turn
from rebut.core.evidence import Evidence
from rebut.core.model import Model, Text, Upper


class Stance(StrEnum):
    """Toward the other participant, not toward the document."""

    OPEN_TO_DEBATE = "OPEN_TO_DEBATE"
    CONVERGING = "CONVERGING"
    ACCEPTING_CONSENSUS = "ACCEPTING_CONSENSUS"
    DISSENTING = "DISSENTING"
    REVISING = "REVISING"


class Argument(Model):
    claim: Text
    evidence: tuple[Evidence, ...] = ()


class Counterpoint(Argument):
    addresses: Text


class Unresolved(Model):
    item: Text
    blocking: bool


class DuelTurn(Turn):
    stance: Annotated[Stance, Upper]
    position: Text
    counterpoints: tuple[Counterpoint, ...] = ()
    agreements: tuple[Text, ...] = ()
    new_argument: Argument
    unresolved: tuple[Unresolved, ...] = ()
    why_changed: str | None = None

    @property
    def arguments(self) -> tuple[Argument, ...]:
        return (*self.counterpoints, self.new_argument)

    @property
    def blockers(self) -> list[str]:
        return [open_item.item for open_item in self.unresolved if open_item.blocking]
