"""The rounds of a verify, and the cases that come of them.

The seats of a round answer at once, and each sees only the rounds that are complete. So evaluations are
blind, and no seat gains by being slow.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import count
from typing import Any

from rebut.core.events import Closed, Forfeited, TurnAccepted
from rebut.core.evidence import Finding, Run
from rebut.core.model import Model, within
from rebut.core.steps import Access, Ask, Due, Step
from rebut.core.tasks import FixesTried, GuardRun, ProofsRerun, TryFixes
from rebut.formats.verify import effort
from rebut.formats.verify.cases import Case, Panel, Round
from rebut.formats.verify.effort import Asked
from rebut.formats.verify.events import Disputed, Waived
from rebut.formats.verify.failed_checks import FailedCheck, failed_checks
from rebut.formats.verify.merging import Fault, faults_of, fix_trials, gather
from rebut.formats.verify.subject import VerifySubject
from rebut.formats.verify.turns import Challenge, Response, Ruling, Synthesis


class VerifyProgress(VerifySubject):
    @cached_property
    def _progress(self) -> tuple[list[Round], Step | None, Asked | None]:
        """The rounds that are complete, what the next one lacks, and what it puts to whom."""
        if (
            not self.scope
            or self.opened.is_recheck
            or (self.opened.memory.findings and not self.latest(ProofsRerun))
        ):
            return [], None, None
        has_ended = self.latest(Closed) is not None
        if not has_ended and not any(said.phase == "challenge" for said in self.turns):
            for number in self.part_numbers:
                if due := self._missing("evaluate", number, self.finders):
                    return [], Ask(due), None
        rounds = [self._round("evaluate", 0, None)]
        if not (has_ended or self.latest(FixesTried)) and (
            trials := fix_trials(self.cases_after(rounds).values())
        ):
            return rounds, TryFixes(trials, self.tree), None
        disputes = {dispute.round for dispute in self.every(Disputed)}
        logged = {said.round for said in self.turns if said.phase == "challenge"} - disputes
        for number in count(1):
            asked = None if self.is_thorough else self._asked_in(number, rounds)
            goes_on = self._goes_on(rounds) if asked is None else bool(asked)
            # A round that is in the log took place, whatever today's rules would have done.
            if number > max(logged, default=0) and (has_ended or number > self.opened.rounds or not goes_on):
                break
            seats = self.opened.debaters if asked is None else list(asked)
            if not has_ended and (due := self._missing("challenge", number, seats)):
                return rounds, Ask(due), asked
            rounds.append(self._round("challenge", number, asked))
        return rounds, None, None

    def _missing(self, phase: str, round: int, seats: Sequence[str]) -> tuple[Due, ...]:
        done = {said.seat for said in self.turns if (said.phase, said.round) == (phase, round)}
        return tuple(Due(seat, phase, round, Access.RUN) for seat in seats if seat not in done | self.dropped)

    def _round(self, phase: str, number: int, asked: Asked | None, dispute: Disputed | None = None) -> Round:
        turns = [said for said in self.turns if said.phase == phase and number in (0, said.round)]
        turns.sort(key=lambda said: self.opened.debaters.index(said.seat))
        return Round(number, tuple(turns), asked, dispute)

    def _asked_in(self, number: int, rounds: Sequence[Round]) -> Asked:
        cases = self.cases_after(rounds).values()
        untouched = set(self.source_paths) - self._touched(rounds)
        attack = self.opened.effort == "standard" and bool(untouched & self.to_read.keys())
        # Who dropped out later must not change who was asked then.
        evaluated = {said.seat for said in rounds[0].turns}
        seats = [s for s in self.opened.debaters if s in evaluated or s not in self.finders or not self.parts]
        return effort.next_round(number, cases, failed_checks(rounds), seats, attack=attack)

    def _goes_on(self, rounds: Sequence[Round]) -> bool:
        """Nobody can sign off on a finding or a reproduction that they have not seen, if it could matter."""
        last = rounds[-1]
        counted = [
            case for case in self.cases_after(rounds).values() if case.counts and not case.keeps_standing
        ]
        if not last.number:
            return bool(self.parts) or any(case.is_live for case in counted)
        unseen = [case for case in counted if last.number in (case.round, case.reproduced_in)]
        is_decided = any(case.standing == "proven" for case in counted)
        unanimous = all(isinstance(said.turn, Challenge) and said.turn.signoff for said in last.turns)
        has_failed = any(check.round == last.number for check in failed_checks(rounds)) and not is_decided
        is_held = all(is_decided and case.standing in ("proven", "upheld") for case in unseen)
        return has_failed or not (unanimous and is_held)

    def is_sealed(self, said: TurnAccepted[Any]) -> bool:
        # A round of challenge opens when it is complete; any other phase, only as a whole.
        return any(
            said.phase == due.phase and (said.round == due.round or due.phase != "challenge")
            for due in self.due
        )

    def owed_by(self, seat: str) -> list[str]:
        """The findings that a seat is to answer in the round that is under way."""
        if dispute := self.latest(Disputed):
            return [dispute.finding]
        if (asked := self._progress[2]) is not None:
            return list(asked.get(seat, ()))
        return [id for id, case in self.cases.items() if case.awaits(seat)]

    def finding_of(self, holder: Model) -> Finding | None:
        if isinstance(holder, Response | Ruling):
            return self.cases[holder.finding].finding
        return super().finding_of(holder)

    # What was said, and what it comes to.

    @cached_property
    def rounds(self) -> list[Round]:
        disputes = [
            self._round("challenge", dispute.round, dict.fromkeys(dispute.seats, (dispute.finding,)), dispute)
            for dispute in self.every(Disputed)
            if dispute is not self.latest(Disputed)
            or not self._missing("challenge", dispute.round, dispute.seats)
        ]
        return [*self._progress[0], *disputes]

    @cached_property
    def dropped(self) -> set[str]:
        """The seats that ran out of tries. A dispute gives each a new start."""
        dispute = self.latest(Disputed)
        since = next((place for place, event in enumerate(self.events) if event is dispute), 0)
        return {event.seat for event in self.events[since:] if isinstance(event, Forfeited)}

    @cached_property
    def cases(self) -> dict[str, Case]:
        cases = self.cases_after(self.rounds, later_waivers=True)
        # Rulings count only in pairs, and the first stays sealed until the second is in.
        syntheses = [said.turn for said in self.turns if isinstance(said.turn, Synthesis)]
        for synthesis in syntheses if len(syntheses) == 2 else ():
            for ruling in synthesis.rulings:
                if ruling.finding in self.to_rule_on or self.was_opened_by_0_1:
                    case = cases[ruling.finding]
                    for ruled in [case] if self.is_thorough else case.same:
                        ruled.rulings.append(ruling)
        return cases

    @cached_property
    def found(self) -> list[Fault]:
        return faults_of(self.cases.values())

    @cached_property
    def failed_checks(self) -> list[FailedCheck]:
        return failed_checks(self.rounds)

    @cached_property
    def to_rule_on(self) -> dict[str, Case]:
        """The cases that the debaters left open, as they left them."""
        cases = list(self.cases_after(self._progress[0]).values())
        if self.opened.is_recheck or self.opened.effort == "quick":
            return {}
        if not self.is_thorough:
            cases = [] if any(fault.blocks for fault in faults_of(cases)) else effort.leads(cases)
        is_open = (case for case in cases if case.standing == "unresolved" and not case.keeps_standing)
        return {case.id: case for case in is_open if any(same.counts for same in case.same)}

    def cases_after(self, rounds: Sequence[Round], *, later_waivers: bool = False) -> dict[str, Case]:
        debaters = self.opened.debaters
        small = frozenset(seat.name for seat in self.seats_ever if seat.small)
        panel = Panel(debaters, small, quorum=len(debaters) if self.is_thorough else 2)
        reran, tried = self.latest(ProofsRerun), self.latest(FixesTried)
        earlier = zip(self.opened.memory.findings, reran.reruns if reran else (), strict=False)
        cases = gather(rounds, panel, earlier, tried.fixed if tried else ())
        waivers = [*self.opened.waivers, *(event.waiver for event in self.every(Waived) if later_waivers)]
        for case in cases.values() if waivers else ():
            own = self.waiver_of(case, "-")
            case.waiver = next((w for w in waivers if w.covers(own, self.source_of(case.finding))), None)
        return cases

    @cached_property
    def tested(self) -> set[str]:
        """The files that a passing run depends on."""
        return self._tested(self.rounds)

    @cached_property
    def untouched(self) -> list[str]:
        """The source files in scope that no run depends on."""
        touched = self._touched(self.rounds)
        return [path for path in self.source_paths if path not in touched and not self.opened.is_recheck]

    def _tested(self, rounds: Sequence[Round]) -> set[str]:
        reran = self.latest(ProofsRerun)
        runs: list[Run | GuardRun] = [
            *within((*(round.turns for round in rounds), reran), Run),
            *self.guard_runs,
        ]
        passed = [run for run in runs if run.result == "passed"]
        if self.was_opened_by_0_1 and any(run.exercises for run in passed):
            return set(self.files)
        return {*self.opened.memory.tested, *(path for run in passed for path in run.depends_on)}

    def _touched(self, rounds: Sequence[Round]) -> set[str]:
        accused = (
            case.finding.accused.path for case in self.cases_after(rounds).values() if case.failing_run
        )
        return {*self._tested(rounds), *accused}
