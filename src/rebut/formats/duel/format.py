"""The duel, as shared code sees it."""

from functools import partial
from typing import TYPE_CHECKING, ClassVar

from rebut.engine.format import Format

if TYPE_CHECKING:
    from rebut.core.brief import Interview
    from rebut.core.debate import Debate
    from rebut.core.steps import Due


class DuelFormat(Format):
    name = "duel"
    tones: ClassVar = {
        "good": "ACCEPTED_CONSENSUS ACCEPTING_CONSENSUS",
        "bad": "DISSENT DISSENTING INVALIDATED",
        "warn": "MAX_TURNS TIMEOUT",
        "info": "OPEN_TO_DEBATE CONVERGING REVISING",
    }
    can_continue = ("TIMEOUT",)

    def rules(self) -> "type[Debate]":
        from rebut.formats.duel.debate import Duel

        return Duel

    def interview(self, debate: "Debate", due: "Due") -> "Interview":
        from rebut.formats.duel.interview import interview

        return partial(interview, debate, due)  # type: ignore[arg-type]


FORMAT = DuelFormat()
