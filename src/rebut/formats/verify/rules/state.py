"""The five stages of a verify: frame, scope, evaluate, challenge, synthesize.

The seats of a round answer at once, and each sees only the rounds that are complete. So evaluations are
blind, and no seat gains by being slow.
"""

import json
import posixpath
from collections.abc import Sequence
from functools import cached_property
from hashlib import sha256
from typing import Any, ClassVar

from rebut.core.access import Access
from rebut.core.code import CODE_EVENTS, GuardRun, GuardsRan, RunGuards
from rebut.core.debate import Debate
from rebut.core.events import Decided, Event, Forfeited, TurnAccepted
from rebut.core.evidence import Finding, Run
from rebut.core.model import Model, within
from rebut.core.scope import ReadScope, ScopeFile, ScopeRead
from rebut.core.steps import Ask, Due, Step
from rebut.errors import InputError, did_you_mean
from rebut.formats.verify.rules import faults
from rebut.formats.verify.rules.cases import Case, Round, faults_found, gather
from rebut.formats.verify.rules.events import VerifyOpened, Waived
from rebut.formats.verify.rules.parts import Part, split
from rebut.formats.verify.rules.turns import Challenge, Evaluation, Framing, Response, Ruling, Synthesis
from rebut.formats.verify.rules.verdict import Verdict, judge, overruled
from rebut.formats.verify.rules.waivers import Waiver

EXPLORER, SYNTHESIZER = "explorer", "synthesizer"
SIDES = ("pro", "con", "devils-advocate")


def debater_names(count: int) -> tuple[str, ...]:
    return tuple(SIDES[n % 3] + (f"-{n // 3 + 1}" if n >= 3 else "") for n in range(count))


def subject_key(tree: str, base: str | None, goal: str, paths: Sequence[str]) -> str:
    return sha256(json.dumps([tree, base, goal.casefold().split(), sorted(paths)]).encode()).hexdigest()


class VerifyState(Debate):
    format = "verify"
    phases: ClassVar = {
        "scope": Framing,
        "evaluate": Evaluation,
        "challenge": Challenge,
        "synthesize": Synthesis,
    }
    own_events = (VerifyOpened, Waived, *CODE_EVENTS)

    opened: VerifyOpened

    def step(self) -> Step:
        if due := self._missing("scope", 1, [EXPLORER]):
            return Ask(due)
        if self.framing and not self.scope:
            return ReadScope(self.tree, None, tuple(map(posixpath.normpath, self.framing.files)))
        if not self.files:
            return self.computed.ending
        if self.opened.guards and not self.latest(GuardsRan):
            return RunGuards(self.opened.guards, self.tree, self.base, tuple(self.files))
        if due := self._progress[1]:
            return Ask(due)
        # Twice, with the sides in swapped order. A small model's ruling would count for nothing.
        for order in (1, 2) if self.to_rule_on and not self.seats[SYNTHESIZER].small else ():
            if due := self._missing("synthesize", order, [SYNTHESIZER]):
                return Ask(due)
        return self.computed.ending

    @cached_property
    def _progress(self) -> tuple[list[Round], tuple[Due, ...]]:
        """The rounds that are complete, and the turns that the next one lacks."""
        debaters = self.opened.debaters
        for part in range(1, len(self.parts) + 1):
            if due := self._missing("evaluate", part, debaters):
                return [], due
        rounds = [self._round("evaluate", 0)]
        for number in range(1, self.opened.rounds + 1):
            if due := self._missing("challenge", number, debaters):
                return rounds, due
            rounds.append(self._round("challenge", number))
            # A round that is in the log took place, whatever today's rules would have done.
            went_on = any(said.phase == "challenge" and said.round > number for said in self.turns)
            if not went_on and self._is_signed_off(rounds):
                break
        return rounds, ()

    def _missing(self, phase: str, round: int, seats: Sequence[str]) -> tuple[Due, ...]:
        done = {said.seat for said in self.turns if (said.phase, said.round) == (phase, round)}
        return tuple(Due(seat, phase, round, Access.RUN) for seat in seats if seat not in done | self.dropped)

    def _round(self, phase: str, number: int) -> Round:
        turns = [said for said in self.turns if said.phase == phase and number in (0, said.round)]
        return Round(number, tuple(sorted(turns, key=lambda said: self.opened.debaters.index(said.seat))))

    def _is_signed_off(self, rounds: Sequence[Round]) -> bool:
        """Nobody can sign off on a finding or a reproduction that they have not seen, if it could matter."""
        last = rounds[-1]
        counted = [
            case for case in self._gathered(rounds, later_waivers=False).values() if case.finding.counts
        ]
        unseen = [case for case in counted if last.number in (case.round, case.reproduced_in)]
        is_decided = any(case.standing == "proven" for case in counted)
        unanimous = all(isinstance(said.turn, Challenge) and said.turn.signoff for said in last.turns)
        return unanimous and all(is_decided and case.standing == "upheld" for case in unseen)

    @staticmethod
    def side_of(seat: str) -> str:
        """The reverse of `debater_names`."""
        return seat.rstrip("-0123456789")

    def owed_by(self, seat: str) -> list[str]:
        return [id for id, case in self.cases.items() if case.awaits(seat)]

    def length_cap(self, seat: str) -> int:
        return faults.length_cap(len(self.owed_by(seat)))

    def accused_by(self, holder: Model) -> tuple[str, ...]:
        if isinstance(holder, Response | Ruling):
            holder = self.cases[holder.finding].finding
        return (holder.accused.path,) if isinstance(holder, Finding) else tuple(self.files)

    # The subject.

    @property
    def tree(self) -> str:
        return self.opened.tree

    @property
    def base(self) -> str | None:
        return self.opened.base

    @property
    def key(self) -> str:
        return subject_key(self.tree, self.base, self.opened.goal, self.opened.paths)

    @cached_property
    def framing(self) -> Framing | None:
        return next((said.turn for said in self.turns if said.phase == "scope"), None)

    @cached_property
    def scope(self) -> ScopeRead | None:
        return self.latest(ScopeRead)

    @cached_property
    def files(self) -> dict[str, ScopeFile]:
        return {file.path: file for file in self.scope.files} if self.scope else {}

    @property
    def parts(self) -> list[Part]:
        return split(self.scope.files if self.scope else (), self.opened.room)

    @property
    def guard_runs(self) -> tuple[GuardRun, ...]:
        return ran.runs if (ran := self.latest(GuardsRan)) else ()

    # What was said, and what it comes to.

    @property
    def rounds(self) -> list[Round]:
        return self._progress[0] if self.files else []

    @cached_property
    def dropped(self) -> set[str]:
        return {event.seat for event in self.every(Forfeited)}

    def is_sealed(self, said: TurnAccepted[Any]) -> bool:
        # A round of challenge opens when it is complete; any other phase, only as a whole.
        return any(
            said.phase == due.phase and (said.round == due.round or due.phase != "challenge")
            for due in self.due
        )

    @cached_property
    def cases(self) -> dict[str, Case]:
        cases = self._gathered(self.rounds)
        # Rulings count only in pairs, and the first stays sealed until the second is in.
        syntheses = [said.turn for said in self.turns if isinstance(said.turn, Synthesis)]
        for synthesis in syntheses if len(syntheses) == 2 else ():
            for ruling in synthesis.rulings:
                if ruling.finding in self.to_rule_on:
                    cases[ruling.finding].rulings.append(ruling)
        return cases

    @property
    def faults_found(self) -> list[list[Case]]:
        return faults_found(list(self.cases.values()))

    @cached_property
    def to_rule_on(self) -> dict[str, Case]:
        """The cases that the debaters left open, as they left them."""
        cases = self._gathered(self.rounds, later_waivers=False).items()
        return {id: case for id, case in cases if case.finding.counts and case.standing == "unresolved"}

    def _gathered(self, rounds: Sequence[Round], *, later_waivers: bool = True) -> dict[str, Case]:
        small = frozenset(seat.name for seat in self.seats_ever if seat.small)
        cases = gather(rounds, self.opened.debaters, small)
        waivers = [*self.opened.waivers, *(event.waiver for event in self.every(Waived) if later_waivers)]
        for case in cases.values():
            source = self.files[case.finding.accused.path].text
            case.waiver = next((waiver for waiver in waivers if waiver.covers(case.finding, source)), None)
        return cases

    @cached_property
    def gaps(self) -> list[str]:
        """Every way in which the review fell short of the whole scope."""
        omitted = {omission.path: omission for omission in self.scope.omitted} if self.scope else {}
        unread = {path for said in self.turns if said.phase == "evaluate" for path in said.turn.unread}
        unread = unread - omitted.keys() | {path for path, omission in omitted.items() if omission.unread}
        failing = [run.guard.name for run in self.guard_runs if run.result == "failed" and not run.excused]
        unfinished = [seat for seat in self.opened.debaters if seat in self.dropped]
        small = all(self.seats[seat].small for seat in self.opened.debaters)
        shortfalls = {
            "Nothing was judged": "no readable file is in scope" if not self.files else "",
            "Not tested in full, and a small model's reading clears nothing" if small else "Not read": (
                ", ".join(sorted(unread))
            ),
            "Did not finish, after three refused turns": ", ".join(unfinished),
            "These guards fail": ", ".join(failing),
        }
        return [f"{what}: {which}." for what, which in shortfalls.items() if which]

    @cached_property
    def computed(self) -> Verdict:
        if decided := self.latest(Decided):
            return overruled(decided)
        checks = [run for round in self.rounds for said in round.turns for run in said.turn.checks]
        offers: list[Run | GuardRun] = [*checks, *self.guard_runs]
        runs = [*offers, *(run for said in self.turns for run in within(said.turn, Run))]
        return judge(
            list(self.cases.values()),
            gaps=self.gaps,
            exercised=any(offer.result == "passed" and offer.exercises for offer in offers),
            ran=any(run.exercises for run in runs),
            small=any(seat.small for seat in self.seats_ever if seat.name in self.opened.debaters),
            require_runs=self.opened.require_runs,
        )

    # What a person can do.

    def verdict(self, decided: Decided) -> Sequence[Event]:
        if not self.closed or (self.closed.outcome != "NEEDS_HUMAN" and not self.latest(Decided)):
            state = f"is {self.closed.outcome}" if self.closed else "has not ended"
            raise InputError(
                f"Only a NEEDS_HUMAN takes a person's verdict, and {self.id} {state}. "
                "To accept a finding, use `rebut waive`."
            )
        return [decided, self.after(decided).computed.ending]

    def waiver(self, finding: str, reason: str) -> Waiver:
        if not self.closed:
            raise InputError(f"{self.id} has not ended. Finish it with `rebut continue {self.id}` first.")
        if not (case := self.cases.get(finding.upper())):
            known = did_you_mean(finding, self.cases) or f" It has: {', '.join(self.cases) or 'none'}."
            raise InputError(f"{self.id} has no finding {finding}.{known}")
        return Waiver.of(case.finding, self.files[case.finding.accused.path].text, reason)

    def waive(self, waivers: Sequence[Waiver]) -> Sequence[Event]:
        events = [Waived(waiver=waiver) for waiver in waivers]
        return [*events, self.after(*events).computed.ending]

    @property
    def title(self) -> str:
        if self.opened.goal:
            return self.opened.goal
        where = ", ".join(self.opened.paths[:5]) + (", ..." if len(self.opened.paths) > 5 else "")
        if self.base:
            return f"Is the change from {self.opened.base_name} correct{f' in {where}' if where else ''}?"
        return f"Does the code in {where} do what it says?"

    @property
    def stage(self) -> str:
        if not self.due:
            return self.engine_task.stage if self.engine_task else "closing"
        phase, round = self.due[0].phase, self.due[0].round
        if phase == "evaluate" and len(self.parts) > 1:
            return f"evaluate, part {round} of {len(self.parts)}"
        return f"challenge, round {round} of {self.opened.rounds}" if phase == "challenge" else phase

    @property
    def record(self) -> str:
        return self.opened.record
