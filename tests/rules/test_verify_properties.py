"""No sequence of turns, failures and timeouts turns a doubt into a pass.

This drives the pure rules, with the results of runs drawn at random, so that many debates fit in seconds.
"""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from rebut.core.events import Forfeited, Joined, Resumed, Seat, TurnAccepted
from rebut.core.evidence import Finding, Principle, Quote, Run
from rebut.core.model import within
from rebut.core.scope import ScopeFile, ScopeRead
from rebut.formats.verify.course import debater_names
from rebut.formats.verify.debate import Verify
from rebut.formats.verify.events import (
    Challenge,
    Evaluation,
    Framing,
    Response,
    Ruling,
    Synthesis,
    VerifyOpened,
)

QUOTE = Quote(path="a.py", text="x", result="verified")
RUNS = [Run(command="t", result=result, exercises=True) for result in ("reproduced", "preexisting", "passed")]
RUNS += [Run(command="t", result=result) for result in ("passed", "flaky", "broken", "not_run")]
EVIDENCE = [(), (QUOTE,), (QUOTE,), (RUNS[0],), (Principle(name="Taste"),), *((run,) for run in RUNS)]


def any_turn(verify, due, pick):
    def findings():
        found = Finding(
            claim=pick(["One.", "Two."]),
            severity=pick(["major", "critical", "minor"]),
            accused=QUOTE,
            violates=pick([QUOTE, "question", None]),
            evidence=pick(EVIDENCE),
        )
        return pick([()] * 4 + [(found,)])

    def response(case):
        stances = ["withdraw", "withdraw", "agree"] if case.seat == due.seat else ["agree", "refute", "doubt"]
        original = pick([None] * 3 + [id for id in verify.review.cases if id != case.id])
        return Response(
            finding=case.id,
            stance=pick(stances),
            reason="So.",
            evidence=pick(EVIDENCE),
            duplicate_of=original,
        )

    def ruling(id):
        ruled = pick(["falls", "falls", "stands", "undecided"])
        return Ruling(finding=id, ruling=ruled, reason="So.", evidence=pick(EVIDENCE))

    match due.phase:
        case "scope":
            return Framing(question="Is it right?")
        case "evaluate":
            return Evaluation(findings=findings(), checks=(pick([*RUNS[2:4] * 5, *RUNS]),))
        case "challenge":
            responses = [response(case) for case in verify.review.cases.values() if pick([True, True, False])]
            return Challenge(responses=responses, findings=findings(), signoff=pick([True, False]))
    return Synthesis(rulings=[ruling(id) for id in verify.review.to_rule_on])


class AnyDebate(RuleBasedStateMachine):
    @initialize(random=st.randoms(use_true_random=True))
    def open(self, random):
        pick = self.pick = random.choice
        effort = pick(["quick", "standard", "thorough"])
        count = pick([2, 3])
        finders = count if effort == "thorough" else pick([1, count])
        self.debaters, self.small = debater_names(count, finders), pick([False, False, True])
        opened = VerifyOpened(
            goal="",
            tree="t",
            debaters=self.debaters,
            finders=finders,
            has_two_families=pick([False, True]),
            rounds=pick([1, 2, 3]),
            effort=effort,
            room=99,
            record="r",
            turn_timeout=1,
        )
        seats = (Seat(name=name, small=self.small) for name in (*self.debaters, "explorer", "synthesizer"))
        scope = ScopeRead(files=(ScopeFile(path="a.py", text="x\n"),))
        self.verify = Verify("v", (opened, *(Joined(seat=seat) for seat in seats), scope))

    @rule()
    def a_seat_answers_or_fails(self):
        if not (verify := self.verify).due:
            return
        due, mishap = self.pick(verify.due), self.pick([None] * 30 + ["forfeit", "timeout"])
        if mishap == "forfeit":
            self.verify = verify.after(Forfeited(seat=due.seat))
        elif mishap == "timeout":
            assert not verify.after(verify.lapse([due.seat])).closed
            self.verify = verify.after(verify.lapse([due.seat]), Resumed())
        elif not verify.violations(due, turn := any_turn(verify, due, self.pick)):
            place = {
                "number": len(verify.turns) + 1,
                "seat": due.seat,
                "phase": due.phase,
                "round": due.round,
            }
            self.verify = verify.after(TurnAccepted(turn=turn, **place))

    @invariant()
    def a_pass_is_earned(self):
        verify = self.verify
        if verify.due or verify.next.outcome != "SAFE":
            return
        assert not {event.seat for event in verify.every(Forfeited)} & set(self.debaters)
        for phase in ("evaluate", "challenge") if verify.state.is_thorough else ("evaluate",):
            assert {said.seat for said in verify.turns if said.phase == phase} == set(verify.state.finders)
        raised = [found for said in verify.turns for found in within(said.turn, Finding)]
        assert len(raised) == len(verify.review.cases)
        assert all(
            self.was_laid_to_rest(case) for case in verify.review.cases.values() if case.finding.counts
        )

    def was_laid_to_rest(self, case):
        said = [
            (turn.seat, word)
            for turn in self.verify.turns
            for word in (*within(turn.turn, Response), *within(turn.turn, Ruling))
            if word.finding == case.id
            or (
                isinstance(word, Ruling)
                and not self.verify.state.is_thorough
                and self.verify.review.cases[word.finding] in case.same
            )
        ]
        own = [word for seat, word in said if seat == case.seat]
        results = {run.result for holder in (case.finding, *own) for run in within(holder, Run)}
        rulings = [word.ruling for _, word in said if isinstance(word, Ruling) and word.evidence]
        given_up = own and (own[-1].stance == "withdraw" or own[-1].duplicate_of)
        reproduced = any(run.result == "reproduced" for run in within(case.finding, Run))
        return rulings == ["falls", "falls"] or (not reproduced and (given_up or "preexisting" in results))

    @invariant()
    def high_confidence_rests_on_a_run_by_the_engine(self):
        verify = self.verify
        if not verify.due and verify.review.verdict.confidence == "HIGH":
            wanted = "passed" if verify.next.outcome == "SAFE" else "reproduced"
            runs = [run for said in verify.turns for run in within(said.turn, Run)]
            assert any(run.result == wanted and run.exercises for run in runs)
            assert not (self.small and wanted == "passed")


TestAnyDebate = AnyDebate.TestCase
TestAnyDebate.settings = settings(max_examples=400, stateful_step_count=16)
