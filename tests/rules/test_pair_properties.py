"""Whatever the seats, the guards and a person do, in whatever order, the rules' promises hold."""

import json

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from support.pairs import DONE, decides, says
from support.reviews import finding

from rebut import InputError
from rebut.core.events import Closed, Decided, Forfeited, Interrupted, Joined, Resumed, Seat, TurnAccepted
from rebut.core.scope import ReadScope, ScopeFile, ScopeRead
from rebut.core.steps import Stop
from rebut.core.tasks import Guard, GuardRun, GuardsRan, SaveTree, TreeSaved
from rebut.formats.pair.debate import Pair
from rebut.formats.pair.events import CompareFiles, FilesCompared, Moved, PairOpened, Terms
from rebut.formats.pair.ratchet.folder import stated_verdict
from rebut.store.codec import decode, encode

GUARD = Guard(name="tests", commands=("pytest",))
RUNS = {
    "passed": {"result": "passed"},
    "excused": {"result": "failed", "failures": ["old"], "preexisting": ["old"]},
    "failed": {"result": "failed", "failures": ["old", "new"], "preexisting": ["old"]},
    "not_run": {"result": "not_run"},
}
TREES = st.sampled_from("abc")
WORDS = st.sampled_from(
    ["Fine.", "**ACCEPT**", "```\nVerdict: ACCEPT", '```json\n{"verdict": "REJECT"}\n```']
)
ATTACKS = st.builds(
    lambda verdict, findings, **fields: says(verdict, *findings, regress_to="plan", **fields),
    st.sampled_from(["REJECT", "CONDITIONAL_ACCEPT"] * 3 + ["ACCEPT", "TRIVIAL_ACCEPT", "REGRESS"]),
    st.lists(st.sampled_from([finding(), finding(severity="minor")]), max_size=1),
    reasoning=WORDS,
    conditions=st.lists(WORDS, max_size=2),
    conditions_met=st.lists(st.integers(1, 2), max_size=2),
)


class Debating(RuleBasedStateMachine):
    @initialize(
        rounds=st.integers(1, 3), policy=st.sampled_from(["human", "tiebreaker", "both", "none", "promote"])
    )
    def open(self, rounds, policy):
        terms = Terms(pair="default", guards=[GUARD], max_rounds=rounds, escalation=policy)
        place = {"root": "/", "branch": "main", "base": "base", "base_name": "main", "base_commit": None}
        seats = [Joined(seat=Seat(name=name)) for name in Pair.phases]
        self.pair = Pair("id", (PairOpened(task="Do it.", terms=terms, start="a", **place), *seats))
        self.guarded, self.briefs = None, {}

    def add(self, *events):
        self.pair = self.pair.after(*(decode(encode(event), Pair) for event in events))
        if not self.pair.closed and isinstance(self.pair.next, Closed):
            self.pair = self.pair.after(self.pair.next)

    @precondition(lambda self: not self.pair.closed and not self.pair.interruption)
    @rule(
        tree=TREES,
        guard=st.sampled_from(["passed", "passed", *RUNS]),
        attack=ATTACKS,
        ruling=st.sampled_from(["accept", "modify", "reject"]),
        gives_up=st.sampled_from([None] * 6 + list(Pair.phases)),
    )
    def go_on(self, tree, guard, attack, ruling, gives_up):
        """Up to the next verdict, so that few steps reach late rounds."""
        while not (self.pair.closed or self.pair.interruption):
            if chore := self.pair.engine_task:
                self.add(self.done(chore, tree, guard))
                continue
            [due] = self.pair.due
            parts, earlier = self.pair.brief(due).parts, self.briefs.get(due.seat, ())
            assert parts[: len(earlier)] == earlier
            self.briefs[due.seat] = parts
            answer = {"generative": DONE, "adversarial": attack, "tiebreaker": decides(ruling, "This.")}
            turn = Pair.phases[due.phase].model_validate(answer[due.seat])
            if gives_up == due.seat:
                self.add(Forfeited(seat=due.seat))
            elif not self.pair.violations(due, turn):
                number = len(self.pair.turns) + 1
                self.add(
                    TurnAccepted(number=number, seat=due.seat, phase=due.phase, round=due.round, turn=turn)
                )
            if due.seat != "generative":
                return
            self.guarded = None

    def done(self, chore, tree, guard):
        match chore:
            case Stop():
                return Interrupted(reason=chore.reason)
            case SaveTree():
                return TreeSaved(tree=tree)
            case CompareFiles():
                return FilesCompared(tree=chore.tree)
            case ReadScope():
                return ScopeRead(files=[ScopeFile(path="shop.py", text=chore.tree, diff=chore.tree)])
        self.guarded = chore.tree, guard
        return GuardsRan(runs=[GuardRun(guard=GUARD, **RUNS[guard])])

    @rule(
        how=st.sampled_from(["resume", "another-round"] * 4 + ["restart", "abandon"]), tree=st.none() | TREES
    )
    def a_person_continues(self, how, tree):
        before = self.pair.closed and self.pair.closed.outcome
        try:
            events = self.pair.continuation(how, Resumed())
        except InputError:
            assert before or how == "another-round"
            return
        assert before in (None, "escalated")
        self.add(*([Moved(tree=tree, paths=["shop.py"])] if tree else []), *events)
        self.briefs = {} if how == "restart" else self.briefs

    @precondition(lambda self: self.pair.closed and self.pair.closed.outcome == "escalated")
    @rule(decision=st.sampled_from(["accept", "modify", "reject"]))
    def a_person_decides(self, decision):
        self.add(*self.pair.verdict(Decided(decision=decision, reason="So.")))
        assert self.pair.closed.exit_status == {"accept": 0, "modify": 3, "reject": 1}[decision]

    @invariant()
    def no_agent_accepts_code_that_the_guards_did_not_clear(self):
        decision = self.pair.closed and self.pair.decision
        if decision and decision.decided_by != "human" and "ACCEPT" in decision.decision:
            assert self.guarded in ((self.pair.tree, "passed"), (self.pair.tree, "excused"))

    @invariant()
    def the_record_tells_what_happened(self):
        files = {
            path.removeprefix(".ratchet/debates/id/"): text for path, text in self.pair.records().items()
        }
        meta, course = json.loads(files["meta.json"]), self.pair.attempt
        assert meta["rounds"] <= meta["max_rounds"]
        assert meta["status"] == (self.pair.closed.outcome if self.pair.closed else "initiated")
        assert meta["status"] != "consensus" or not course.open_conditions
        for round in course.rounds:
            assert (
                stated_verdict(files.get(f"rounds/round-{round.number}-adversarial.md", "")) == round.verdict
            )


TestDebating = Debating.TestCase
TestDebating.settings = settings(max_examples=100, stateful_step_count=15)
