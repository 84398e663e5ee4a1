"""The course of a verify, and its verdict: frame, scope, guards, earlier proofs, rounds, rulings."""

import posixpath
from functools import cached_property

from rebut.core.events import Decided, Forfeited
from rebut.core.evidence import Run
from rebut.core.model import within
from rebut.core.scope import ReadScope
from rebut.core.steps import Ask, Step
from rebut.core.tasks import GuardsRan, ProofsRerun, RerunProofs, RunGuards
from rebut.formats.verify.events import Disputed
from rebut.formats.verify.progress import VerifyProgress
from rebut.formats.verify.verdict import Verdict, judge, overruled

EXPLORER, SYNTHESIZER = "explorer", "synthesizer"


class VerifyState(VerifyProgress):
    def step(self) -> Step:
        if dispute := self.latest(Disputed):
            due = self._missing("challenge", dispute.round, dispute.seats)
            return Ask(due) if due else self.computed.ending
        if self.needs_explorer and (due := self._missing("scope", 1, [EXPLORER])):
            return Ask(due)
        if self.framing and not self.scope:
            paths = tuple(map(posixpath.normpath, self.framing.files))
            return ReadScope(self.tree, None, paths, exclude=self.opened.exclude)
        if self.scope and self.opened.guards and not self.latest(GuardsRan):
            return RunGuards(
                self.opened.guards, self.tree, self.base, () if self.opened.is_recheck else self.checked_paths
            )
        if (earlier := self.opened.memory.findings) and not self.latest(ProofsRerun):
            return RerunProofs(tuple(old.finding for old in earlier), self.tree, self.base, self.guard_runs)
        if step := self._progress[1]:
            return step
        # Twice, with the sides in swapped order. A small model's ruling would count for nothing.
        for order in (1, 2) if self.to_rule_on and not self.seats[SYNTHESIZER].small else ():
            if due := self._missing("synthesize", order, [SYNTHESIZER]):
                return Ask(due)
        return self.computed.ending

    @cached_property
    def lacked(self) -> list[str]:
        """The tools that seats say they needed and did not have."""
        return list(
            dict.fromkeys(tool for round in self.rounds for said in round.turns for tool in said.turn.lacks)
        )

    @cached_property
    def reading_gaps(self) -> list[str]:
        """Every way in which the seats' review fell short of the whole scope."""
        omitted = {omission.path: omission for omission in self.scope.omitted} if self.scope else {}
        unread = {path for said in self.turns if said.phase == "evaluate" for path in said.turn.unread}
        in_briefs = {piece.path for part in self.parts for piece in part}
        unread -= {*omitted, *self.shown.not_shown, *(self.shown.named_tests.keys() - in_briefs)}
        unread |= {path for path, omission in omitted.items() if omission.unread}
        forfeited = {event.seat for event in self.every(Forfeited)}
        small = all(seat.small for name, seat in self.seats.items() if name in self.finders)
        shortfalls = {
            "Nothing was judged": ["no readable file is in scope"] * (not self.files and not self.base),
            "Not tested in full, and a small model's reading clears nothing" if small else "Not read": sorted(
                unread
            ),
            "Did not finish, after three refused turns": [s for s in self.opened.debaters if s in forfeited],
            "These checks failed, and their seats did not say why": [
                f"{check.id} of {check.seat}" for check in self.failed_checks if not check.explanation
            ],
        }
        gaps = [f"{what}: {', '.join(which)}." for what, which in shortfalls.items() if which]
        return list(self.opened.memory.gaps) if self.opened.is_recheck else gaps

    @cached_property
    def gaps(self) -> list[str]:
        """Everything but a finding that rules out SAFE."""
        conflicted = self.scope.conflicts if self.scope else ()
        words = {"failed": "fails", "not_run": "could not run"}
        barring = [run for run in self.guard_runs if not run.allows_pass]
        guards = [f"The guard {run.guard.name} {words[run.result]}. {run.why}".strip() for run in barring]
        markers = [f"These files hold conflict markers: {', '.join(conflicted)}."] if conflicted else []
        return [*self.reading_gaps, *markers, *guards]

    @cached_property
    def computed(self) -> Verdict:
        if decided := self.latest(Decided, since=Disputed):
            return overruled(decided)
        runs = [run for said in self.turns for run in within(said.turn, Run)]
        has_run = any(run.exercises for run in (*runs, *within(self.latest(ProofsRerun), Run)))
        return judge(
            self.found,
            gaps=self.gaps,
            untested=[path for path in self.source_paths if path not in self.tested],
            tested=bool(self.tested) or any(run.result == "passed" and run.exercises for run in runs),
            ran=has_run or bool(self.tested) or any(run.exercises for run in self.guard_runs),
            is_partial=bool(self.lacked)
            or self.opened.is_recheck
            or any(run.excused for run in self.guard_runs),
            has_code=bool(self.files),
            small=any(seat.small for seat in self.seats_ever if seat.name in self.finders),
            require_runs=self.opened.require_runs,
        )
