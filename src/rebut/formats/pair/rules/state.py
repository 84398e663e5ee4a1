"""The pair's rules. A round is the generative turn, the guards, then the adversarial turn.

The tree is saved on both sides of the generative turn. Guards, quotes and runs all use the saved tree, so a
verdict is about exactly the code that the guards ran on.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import ClassVar

from rebut.compat.ratchet import globs
from rebut.compat.ratchet.folder import (
    ADVERSARIAL,
    DEBATES,
    GENERATIVE,
    KEYWORDS,
    PHASES,
    TIEBREAKER,
    Verdict,
)
from rebut.compat.ratchet.terms import Terms
from rebut.core.access import Access
from rebut.core.code import CODE_EVENTS, GuardRun, RunGuards, SaveTree
from rebut.core.debate import Debate
from rebut.core.events import Closed, Decided
from rebut.core.scope import ReadScope, ScopeFile
from rebut.core.steps import Ask, Due, EngineTask, Step, Stop
from rebut.core.templates import render
from rebut.formats.pair.rules import guard_policy
from rebut.formats.pair.rules.attempts import Attempt, Edit, Round, attempts, could_not_run
from rebut.formats.pair.rules.events import (
    Filed,
    FilesCompared,
    GuardsReplaced,
    Inherited,
    Moved,
    PairOpened,
    Redone,
    Restarted,
    RoundGranted,
    Undone,
)
from rebut.formats.pair.rules.tasks import CompareFiles
from rebut.formats.pair.rules.turns import Attack, Defence, Tiebreak
from rebut.formats.pair.rules.weakening import weakenings


class PairState(Debate):
    format = "pair"
    phases: ClassVar = {GENERATIVE: Defence, ADVERSARIAL: Attack, TIEBREAKER: Tiebreak}
    own_events = (
        PairOpened,
        Inherited,
        RoundGranted,
        Restarted,
        Moved,
        GuardsReplaced,
        FilesCompared,
        Filed,
        Undone,
        Redone,
        *CODE_EVENTS,
    )

    opened: PairOpened

    def step(self) -> Step:
        round = self.round
        if self.latest(Decided) or round.left_to_a_person:
            return self.ending
        if round.agreed:
            return self._check_disk() or self.ending
        # Before an escalation too: a generative seat that ran out of tries may still have edited.
        if not self.attempt.is_saved:
            return SaveTree()
        if self.attempt.scope_tree != self.tree:
            return ReadScope(self.tree, self.base)
        if round.escalation and not self._awaits_tiebreaker:
            return self._check_disk() or self.ending
        if not round.is_built:
            return self._entry_guards() or self._ask(GENERATIVE, Access.WRITE)
        return self._guards() or self._ask(TIEBREAKER if round.escalation else ADVERSARIAL, Access.RUN)

    def _ask(self, seat: str, access: Access) -> Ask:
        return Ask((Due(seat, seat, self.round.number, access),))

    def _entry_guards(self) -> EngineTask | None:
        if self.terms.entry_guards and self.attempt.entry_guards is None:
            return RunGuards(self.terms.entry_guards, self.tree, self.base)
        runs = [run for run in self.attempt.entry_guards or () if not run.allows_pass]
        return self._stop(runs) if runs else None

    def _guards(self) -> EngineTask | None:
        if self.terms.guards and self.round.guarded_tree != self.tree:
            return RunGuards(self.terms.guards, self.tree, self.base, self._sources)
        runs = list(filter(could_not_run, self.round.guards))
        return self._stop(runs) if runs else None

    def _stop(self, runs: list[GuardRun]) -> Stop:
        return Stop(render("pair/stop.txt", id=self.id, runs=runs))

    def _check_disk(self) -> EngineTask | None:
        """An acceptance is of a saved tree, and the user goes on with the files on disk."""
        round = self.round
        if not self.decision or self.decision.exit_status != 0:
            return None
        if not round.on_disk:
            return CompareFiles(self.tree, self.opened.at)
        differs = round.on_disk.edited or round.on_disk.ignored
        if differs and self.terms.guards and not round.guards_on_disk:
            return RunGuards(self.terms.guards, round.on_disk.tree, self.base)
        return None

    # The subject.

    @cached_property
    def terms(self) -> Terms:
        replaced = self.latest(GuardsReplaced)
        return self.opened.terms.guarded_by(replaced.guards) if replaced else self.opened.terms

    @property
    def tree(self) -> str:
        return next((attempt.tree for attempt in reversed(self.attempts) if attempt.tree), self.opened.start)

    @property
    def base(self) -> str:
        return self.opened.base

    @property
    def config_tree(self) -> str:
        return self.opened.start

    @property
    def earlier_phases(self) -> tuple[str, ...]:
        return PHASES[: PHASES.index(self.terms.phase)] if self.terms.phase in PHASES else PHASES[:-1]

    @cached_property
    def changed(self) -> tuple[ScopeFile, ...]:
        """The files that differ from the base, as last read."""
        return self.attempt.scope.files if self.attempt.scope else ()

    def in_scope(self, paths: Iterable[str]) -> list[str]:
        return globs.matching(self.terms.scope, paths)

    @property
    def is_untouched(self) -> bool:
        scope = self.attempt.scope
        return bool(scope and not scope.files and not scope.omitted)

    @property
    def conflicts(self) -> list[str]:
        return self.attempt.scope.conflicts if self.attempt.scope else []

    @property
    def _sources(self) -> tuple[str, ...]:
        return tuple(file.path for file in self.changed if file.kind == "source" and file.added)

    @property
    def unguarded(self) -> list[str]:
        """The changed source files that the guards pass without."""
        runs = [run for run in self.round.guards if run.guard.blocking]
        if not runs or any(run.result != "passed" or (run.exercises and not run.depends_on) for run in runs):
            return []
        return [p for p in self._sources if not any(p in (*run.depends_on, *run.untried) for run in runs)]

    @cached_property
    def weakenings(self) -> list[str]:
        return weakenings(self.changed)

    @cached_property
    def failing(self) -> list[guard_policy.Judged]:
        """The guards that did not pass in the present round."""
        return [self.judged(run) for run in self.round.guards if run.result != "passed"]

    def judged(self, run: GuardRun) -> guard_policy.Judged:
        return guard_policy.judged(run, self.opened.task)

    # What was said and done, and what it comes to.

    @cached_property
    def attempts(self) -> list[Attempt]:
        return attempts(self.events, self.terms)

    @property
    def attempt(self) -> Attempt:
        return self.attempts[-1]

    @property
    def round(self) -> Round:
        return self.attempt.round

    @cached_property
    def edits(self) -> list[Edit]:
        """Those before a restart too, since it leaves the files as they are."""
        return [edit for attempt in self.attempts for edit in attempt.edits]

    @cached_property
    def undone(self) -> list[Undone]:
        """The undos that have not been taken back."""
        undone: list[Undone] = []
        for event in self.events:
            if isinstance(event, Undone):
                undone.append(event)
            elif isinstance(event, Redone):
                undone.pop()
        return undone

    @property
    def standing_edits(self) -> dict[int, Edit]:
        """Those that are not undone, by their places in `edits`."""
        gone = {place for undone in self.undone for place in undone.edits}
        return {place: edit for place, edit in enumerate(self.edits) if place not in gone}

    @property
    def is_undone(self) -> bool:
        return bool(self.undone) and not self.standing_edits

    @property
    def _policy(self) -> str:
        if self.round.left_to_a_person:
            return "human"
        # A small model's ruling is only advice.
        is_advice = self.terms.escalation == "tiebreaker" and self.attempt.small.get(TIEBREAKER)
        return "both" if is_advice else self.terms.escalation

    @property
    def _awaits_tiebreaker(self) -> bool:
        is_done = TIEBREAKER in self.round.said or TIEBREAKER in self.round.forfeited
        return self._policy in ("tiebreaker", "both") and not is_done

    @cached_property
    def decision(self) -> Verdict | None:
        round = self.round
        if decided := self.latest(Decided):
            return Verdict(decided.decision, "human", decided.reason, decided.required)
        if round.agreed and round.verdict:
            return Verdict(round.verdict, "consensus", round.attack.reasoning if round.attack else "")
        if self._policy == "tiebreaker" and (ruled := round.tiebreak):
            return Verdict(KEYWORDS[ruled.decision], TIEBREAKER, ruled.reasoning, ruled.required_changes)
        if round.escalation and self._policy in ("none", "promote"):
            word = "REJECT" if self._policy == "none" else "NOT_AGREED"
            return Verdict(word, "policy", f"{self.why_escalated} The escalation policy is {self._policy}.")
        return None

    @property
    def why_escalated(self) -> str:
        round = self.round
        target = round.attack.regress_to if round.attack else None
        return render("ratchet/why.txt", reason=round.escalation, rounds=round.number, target=target)

    @property
    def ending(self) -> Closed:
        if not (decision := self.decision):
            return Closed(outcome="escalated", reason=self.why_escalated, exit_status=3)
        outcome = "consensus" if decision.decided_by == "consensus" else "resolved"
        return Closed(outcome=outcome, reason=decision.reasoning, exit_status=decision.exit_status)

    @property
    def title(self) -> str:
        return self.opened.task or f"The change from {self.opened.base_name}"

    @property
    def stage(self) -> str:
        return f"round {self.round.number} of {self.attempt.max_rounds}"

    @property
    def record(self) -> str:
        return f"{DEBATES}/{self.id}"
