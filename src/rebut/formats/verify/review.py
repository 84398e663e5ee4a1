"""What a verify's rounds come to: its faults, its gaps and its verdict. A failure never becomes a pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, cast

from rebut.core.events import Closed
from rebut.core.evidence import Run
from rebut.core.model import within
from rebut.core.standings import Standing
from rebut.formats.verify import course
from rebut.formats.verify.cases import Case, FailedCheck, Round, failed_checks
from rebut.formats.verify.events import Synthesis
from rebut.formats.verify.merging import Fault, faults_of
from rebut.formats.verify.state import State

Outcome = Literal["SAFE", "RISKY", "NEEDS_HUMAN"]
Confidence = Literal["HIGH", "MEDIUM", "LOW"]

_EXIT_STATUS = {"SAFE": 0, "RISKY": 1, "NEEDS_HUMAN": 3}
_BY_DECISION: dict[str, Outcome] = {"accept": "SAFE", "reject": "RISKY", "modify": "NEEDS_HUMAN"}


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    confidence: Confidence
    reason: str
    lacks_required_runs: bool = False


@dataclass(frozen=True)
class Review:
    state: State
    rounds: list[Round]
    cases: dict[str, Case]
    found: list[Fault]
    to_rule_on: dict[str, Case]
    failed_checks: list[FailedCheck]
    tested: set[str]
    untouched: list[str]
    lacked: list[str]
    """The tools that seats say they needed and did not have."""
    reading_gaps: list[str]
    """Every way in which the seats' review fell short of the whole scope."""
    gaps: list[str]
    """Everything but a finding that rules out SAFE."""

    @cached_property
    def verdict(self) -> Verdict:
        return _verdict(self)

    @property
    def ending(self) -> Closed:
        verdict = self.verdict
        return Closed(
            outcome=verdict.outcome,
            reason=verdict.reason,
            exit_status=4 if verdict.lacks_required_runs else _EXIT_STATUS[verdict.outcome],
            standings={id: case.standing for id, case in self.cases.items()},
            confidence=verdict.confidence,
        )


def review_of(state: State, argued: Sequence[Round]) -> Review:
    rounds, to_rule_on = [*argued, *course.dispute_rounds(state)], course.to_rule_on(state, argued)
    cases = course.cases_after(state, rounds, later_waivers=True)
    # Rulings count only in pairs, and the first stays sealed until the second is in.
    syntheses = [said.turn for said in state.turns if isinstance(said.turn, Synthesis)]
    for ruling in (ruling for synthesis in syntheses for ruling in synthesis.rulings if len(syntheses) == 2):
        if ruling.finding in to_rule_on:
            for ruled in [cases[ruling.finding]] if state.is_thorough else cases[ruling.finding].same:
                ruled.rulings.append(ruling)
    for id, case in cases.items():
        case.ended_as = cast(Standing | None, state.ended_with.get(id))
    checks = failed_checks(rounds)
    reading_gaps = _reading_gaps(state, checks)
    return Review(
        state=state,
        rounds=rounds,
        cases=cases,
        found=faults_of(cases.values()),
        to_rule_on=to_rule_on,
        failed_checks=checks,
        tested=course.tested(state, rounds),
        untouched=[] if state.opened.is_recheck else course.untouched(state, rounds),
        lacked=list(dict.fromkeys(tool for r in rounds for said in r.turns for tool in said.turn.lacks)),
        reading_gaps=reading_gaps,
        gaps=[*reading_gaps, *_other_gaps(state)],
    )


def _reading_gaps(state: State, checks: Sequence[FailedCheck]) -> list[str]:
    if state.opened.is_recheck:
        return list(state.opened.memory.gaps)
    omitted = {omission.path: omission for omission in state.scope.omitted} if state.scope else {}
    unread = {path for said in state.turns if said.phase == "evaluate" for path in said.turn.unread}
    unread -= omitted.keys()
    unread |= {path for path, omission in omitted.items() if omission.unread}
    small = all(is_small for name, is_small in state.small.items() if name in state.finders)
    not_read = "Not tested in full, and a small model's reading clears nothing" if small else "Not read"
    shortfalls = {
        "Nothing was judged": ["no readable file is in scope"] * (not state.files and not state.opened.base),
        not_read: sorted(unread),
        "Did not finish, after three refused turns": [
            s for s in state.opened.debaters if s in state.forfeited
        ],
        "These checks failed, and their seats did not say why": [
            f"{check.id} of {check.seat}" for check in checks if not check.explanation
        ],
    }
    return [f"{what}: {', '.join(which)}." for what, which in shortfalls.items() if which]


def _other_gaps(state: State) -> list[str]:
    conflicted = state.scope.conflicts if state.scope else ()
    markers = [f"These files hold conflict markers: {', '.join(conflicted)}."] if conflicted else []
    words = {"failed": "fails", "not_run": "could not run"}
    barring = [run for run in state.guard_runs if not run.allows_pass]
    return [
        *markers,
        *(f"The guard {run.guard.name} {words[run.result]}. {run.why}".strip() for run in barring),
    ]


def _verdict(review: Review) -> Verdict:
    def that_are(standing: str, *, stale: bool | None = None) -> str:
        alike = (fault for fault in review.found if fault.counts and fault.standing == standing)
        return ", ".join(fault.id for fault in alike if stale in (None, fault.since == "stale"))

    if decided := review.state.decided:
        reason = f"A person said {decided.decision}: {decided.reason}"
        return Verdict(_BY_DECISION[decided.decision], "MEDIUM", reason)
    if proven := that_are("proven"):
        return Verdict("RISKY", "HIGH", f"The engine reproduced {proven}.")
    if upheld := that_are("upheld"):
        return Verdict("RISKY", "MEDIUM", f"The seats upheld {upheld}, but no run proves it.")
    unresolved, stale = that_are("unresolved", stale=False), that_are("unresolved", stale=True)
    doubts = [
        unresolved and f"The seats could not settle {unresolved}.",
        stale and f"The code has changed under {stale}, and nobody has shown that it is fixed.",
        *review.gaps,
    ]
    return Verdict("NEEDS_HUMAN", "LOW", " ".join(filter(None, doubts))) if any(doubts) else _safe(review)


def _safe(review: Review) -> Verdict:
    state = review.state
    runs = list(within(tuple(state.turns), Run))
    tested = bool(review.tested) or any(run.result == "passed" and run.exercises for run in runs)
    ran = tested or any(run.exercises for run in (*runs, *within(tuple(state.reruns), Run)))
    ran = ran or any(run.exercises for run in state.guard_runs)
    untested = [path for path in state.source_paths if path not in review.tested]
    if not state.files:
        basis = "The change holds no code to judge."
    elif tested:
        basis = f"Runs that exercise {'some of ' * bool(untested)}the code pass."
    else:
        basis = (
            "No passing run exercises the code."
            if ran
            else "No code was run, so this rests on reading alone."
        )
    is_partial = review.lacked or state.opened.is_recheck or any(run.excused for run in state.guard_runs)
    confidence: Confidence = "HIGH" if tested and not untested and not is_partial else "MEDIUM"
    return Verdict(
        "SAFE",
        "LOW" if state.ever_small & set(state.finders) else confidence,
        f"No critical or major finding stands. {basis}",
        state.opened.require_runs and bool(state.files) and not ran,
    )
