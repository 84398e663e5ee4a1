"""The verify, as shared code sees it."""

from functools import partial
from typing import TYPE_CHECKING, ClassVar

from rebut.engine.format import Format

if TYPE_CHECKING:
    from rebut.core.debate import Debate
    from rebut.core.interview import Interview
    from rebut.core.steps import Due


class VerifyFormat(Format):
    name = "verify"
    tones: ClassVar = {"good": "SAFE", "bad": "RISKY", "warn": "NEEDS_HUMAN"}
    takes_verdict = ("NEEDS_HUMAN",)

    def rules(self) -> "type[Debate]":
        from rebut.formats.verify.rules.debate import Verify

        return Verify

    def interview(self, debate: "Debate", due: "Due") -> "Interview | None":
        # Only a model that is not small is asked to rule, and that one can write its own turn.
        if due.phase == "synthesize":
            return None
        from rebut.formats.verify.interview.debater import interview

        return partial(interview, debate, due)  # type: ignore[arg-type]


FORMAT = VerifyFormat()
