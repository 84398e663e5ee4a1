"""A whole verify: its state, with what checks a turn and what seats and people are shown."""

from collections.abc import Mapping, Sequence
from typing import Any

from rebut.core.events import Decided, Event, Turn
from rebut.core.steps import Due
from rebut.core.templates import render
from rebut.formats.verify.rules import briefs, faults, report
from rebut.formats.verify.rules.events import Waived
from rebut.formats.verify.rules.state import VerifyState
from rebut.formats.verify.rules.turns import Challenge, Evaluation, Framing, Synthesis


class Verify(VerifyState):
    def faults(self, due: Due, turn: Turn) -> list[str]:
        match turn:
            case Framing():
                return [*faults.of_framing(turn, self.opened.listing)]
            case Synthesis():
                return [*faults.of_synthesis(turn, self.cases)]
            case Challenge():
                claims = faults.of_claims(turn, self.files, self.length_cap(due.seat))
                return [*faults.of_responses(turn, due.seat, self.cases), *claims]
        assert isinstance(turn, Evaluation)
        return [*faults.of_claims(turn, self.files, self.length_cap(due.seat))]

    def briefing(self, due: Due) -> Sequence[str]:
        return briefs.briefing(self, due)

    def task(self, due: Due) -> str:
        return render(f"verify/task-{due.phase}.md", verify=self, due=due)

    def records(self) -> Mapping[str, str]:
        return report.records(self)

    def describe(self, event: Event) -> str:
        return render("verify/event.txt", verify=self, event=event, kind=type(event).__name__)

    def conclusion(self, record: str) -> str:
        return report.conclusion(self, record)

    def transcript(self, record: str) -> str:
        return render("verify/transcript.txt", verify=self, conclusion=self.conclusion(record))

    def headline(self) -> dict[str, Any]:
        return {"waived": len(self.every(Waived)), "decided_by": "human" if self.latest(Decided) else None}

    def details(self) -> dict[str, Any]:
        return report.details(self)
