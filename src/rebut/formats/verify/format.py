"""The verify, as shared code sees it."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from rebut.engine.format import Format, Label

if TYPE_CHECKING:
    from rebut.core.brief import Interview
    from rebut.core.debate import Debate
    from rebut.core.steps import Due
    from rebut.engine.launcher import Options
    from rebut.engine.result import Result


class VerifyFormat(Format):
    name = "verify"
    drops_old_files = True
    tones: ClassVar = {"good": "SAFE", "bad": "RISKY", "warn": "NEEDS_HUMAN"}
    takes_verdict = ("NEEDS_HUMAN",)

    def rules(self) -> "type[Debate]":
        from rebut.formats.verify.debate import Verify

        return Verify

    def interview(self, debate: "Debate", due: "Due") -> "Interview | None":
        # Only a model that is not small is asked to rule, and that one can write its own turn.
        if due.phase == "synthesize":
            return None
        from rebut.formats.verify.interview.debater import interview

        return partial(interview, debate, due)  # type: ignore[arg-type]

    def label(self, outcome: str, headline: Mapping[str, Any]) -> Label:
        if headline.get("decided_by") != "human":
            return Label(outcome)
        # Of a person's three decisions, only `modify` leaves the outcome as it was.
        return Label("modify" if outcome in self.takes_verdict else outcome, note="a person decided")

    def awaits_decision(self, outcome: str | None, headline: Mapping[str, Any]) -> bool:
        return outcome in self.takes_verdict and headline.get("decided_by") != "human"

    def recheck(self, id: str, options: "Options") -> "Result":
        from rebut.formats.verify.rechecking import recheck

        return recheck(id, **options)


FORMAT = VerifyFormat()
