"""A whole verify: its state, with what checks a turn and what seats and people are shown."""

from collections.abc import Mapping, Sequence
from typing import Any

from rebut.core.events import Decided, Event, Turn
from rebut.core.steps import Due
from rebut.errors import InputError, did_you_mean
from rebut.formats.verify import briefs, faults, report, result
from rebut.formats.verify.events import Disputed, Waived
from rebut.formats.verify.merging import Fault
from rebut.formats.verify.state import VerifyState
from rebut.formats.verify.turns import Challenge, Evaluation, Framing, Synthesis
from rebut.formats.verify.waivers import Waiver
from rebut.text.templates import render


class Verify(VerifyState):
    def faults(self, due: Due, turn: Turn) -> list[str]:
        match turn:
            case Framing():
                return [*faults.of_framing(turn, self.opened.listing)]
            case Synthesis():
                return [*faults.of_synthesis(turn, self.cases)]
            case Challenge():
                checks = [check.id for check in self.failed_checks if check.seat == due.seat]
                dispute = self.latest(Disputed)
                return [
                    *faults.of_responses(turn, due.seat, self.cases, self.owed_by(due.seat)),
                    *faults.of_drops(turn, checks),
                    *(faults.of_dispute(turn, dispute.finding) if dispute else ()),
                    *self._faults_of_claims(due, turn),
                ]
        assert isinstance(turn, Evaluation)
        return self._faults_of_claims(due, turn)

    def _faults_of_claims(self, due: Due, turn: Evaluation | Challenge) -> list[str]:
        scope, is_whole = self.files | self.to_read, bool(self.base and not self.opened.paths)
        return [*faults.of_claims(turn, scope, self.length_cap(due.seat), is_whole_change=is_whole)]

    def length_cap(self, seat: str) -> int:
        return faults.length_cap(len(self.owed_by(seat)))

    # What a person can do.

    def verdict(self, decided: Decided) -> Sequence[Event]:
        if not self.closed or (
            self.closed.outcome != "NEEDS_HUMAN" and not self.latest(Decided, since=Disputed)
        ):
            state = f"is {self.closed.outcome}" if self.closed else "has not ended"
            raise InputError(
                f"Only a NEEDS_HUMAN takes a person's verdict, and {self.id} {state}. "
                "To accept a finding, use `rebut waive`."
            )
        return [decided, self.after(decided).computed.ending]

    def fault(self, finding: str) -> Fault:
        """The fault of this finding, for a person to waive or dispute."""
        if not self.closed:
            raise InputError(f"{self.id} has not ended. Finish it with `rebut continue {self.id}` first.")
        if not (case := self.cases.get(finding.upper())):
            known = did_you_mean(finding, self.cases) or f" It has: {', '.join(self.cases) or 'none'}."
            raise InputError(f"{self.id} has no finding {finding}.{known}")
        fault = next(fault for fault in self.found if case in fault.cases)
        return fault if case is fault.lead else Fault((case,))

    def waivers(self, finding: str, reason: str, *, false_alarm: bool = False) -> list[Waiver]:
        """The report shows a fault once, so its waiver covers each seat's wording of it."""
        lead, *others = self.fault(finding).cases
        cases = [lead, *(case for case in others if case.standing != "dismissed")]
        return [
            self.waiver_of(case, reason).model_copy(update={"false_alarm": false_alarm}) for case in cases
        ]

    def waive(self, waivers: Sequence[Waiver]) -> Sequence[Event]:
        events = [Waived(waiver=waiver) for waiver in waivers]
        return [*events, self.after(*events).computed.ending]

    def dispute(self, finding: str, reason: str) -> Disputed:
        """The seat that raised it answers, and so does one that did not."""
        case = self.fault(finding).lead
        if not case.is_live:
            raise InputError(
                f"{case.id} is {case.standing}, so it blocks nothing and there is nothing to dispute."
            )
        debaters = sorted(self.opened.debaters, key=lambda seat: any(same.seat == seat for same in case.same))
        seats = tuple(dict.fromkeys(filter(None, (case.seat, *debaters))))[:2]
        taken = [said.round for said in self.turns if said.phase == "challenge"]
        round = max([0, *taken, *(dispute.round for dispute in self.every(Disputed))]) + 1
        return Disputed(finding=case.id, reason=reason, seats=seats, round=round)

    # What seats and people see.

    def briefing(self, due: Due) -> Sequence[str]:
        return briefs.briefing(self, due)

    def task(self, due: Due) -> str:
        name = "dispute" if (dispute := self.latest(Disputed)) else due.phase
        return render(f"verify/task-{name}.md", verify=self, due=due, dispute=dispute)

    def records(self) -> Mapping[str, str]:
        return report.records(self)

    def describe(self, event: Event) -> str:
        return render("verify/event.txt", verify=self, event=event, kind=type(event).__name__)

    def conclusion(self, record: str) -> str:
        return report.conclusion(self, record)

    def transcript(self, record: str) -> str:
        return render("verify/transcript.txt", verify=self, conclusion=self.conclusion(record))

    def headline(self) -> dict[str, Any]:
        return {
            "waived": len(self.every(Waived)),
            "decided_by": "human" if self.latest(Decided, since=Disputed) else None,
            "follows": list(self.opened.memory.follows),
            "follows_unfinished": list(self.opened.memory.unfinished),
        }

    def details(self) -> dict[str, Any]:
        return result.details(self)
