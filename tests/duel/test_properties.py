"""Whatever participants do, in whatever order, a duel keeps its rules."""

import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from support.duels import PLAN, turn

import rebut

ACCEPT, DISSENT = "ACCEPTING_CONSENSUS", "DISSENTING"


class AnyCourse(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.root = Path(self.folder.name)
        (self.root / "plan.md").write_text(PLAN)
        self.id, _ = (self.join(name).id for name in ("Ann", "Bob"))
        self.stances, self.refusals = [], 0

    def teardown(self):
        self.folder.cleanup()

    def join(self, name):
        return rebut.join(self.root / "plan.md", name, root=self.root)

    def say(self, answer, *, in_turn=True):
        return rebut.say(
            self.id, ("Ann", "Bob")[(len(self.stances) + (not in_turn)) % 2], answer, root=self.root
        )

    @property
    def outcome(self):
        last = self.stances[1:][-2:]
        if self.refusals == 3:
            return "INVALIDATED"
        if last == [ACCEPT, ACCEPT]:
            return "ACCEPTED_CONSENSUS"
        if last == [DISSENT, DISSENT] or (len(self.stances) == 6 and DISSENT in last):
            return "DISSENT"
        return "MAX_TURNS" if len(self.stances) == 6 else None

    @rule(stances=st.lists(st.sampled_from([ACCEPT, DISSENT, "CONVERGING"]), min_size=1, max_size=3))
    def the_seats_speak(self, stances):
        for stance in stances:
            assert self.say(turn(stance)).accepted == (self.outcome is None)
            if self.outcome is None:
                self.stances, self.refusals = [*self.stances, stance], 0

    @rule(answer=st.sampled_from(["I agree!", turn(ACCEPT, blocking=True)]))
    def the_seat_breaks_a_rule(self, answer):
        assert not self.say(answer).accepted
        self.refusals += self.outcome is None

    @rule()
    def the_other_speaks_out_of_turn(self):
        assert not self.say(turn(ACCEPT), in_turn=False).accepted

    @precondition(lambda self: self.outcome is None)
    @rule(name=st.sampled_from(["Ann", "Bob"]))
    def a_participant_joins_again(self, name):
        assert self.join(name).id == self.id

    @invariant()
    def the_log_and_the_record_hold_what_was_accepted(self):
        result = rebut.show(self.id, root=self.root)
        assert [said["turn"]["stance"] for said in result.transcript] == self.stances
        assert result.outcome == self.outcome
        assert Path(result.record).read_text().count("\n## Turn ") == len(self.stances)


TestAnyCourse = AnyCourse.TestCase
TestAnyCourse.settings = settings(max_examples=20, stateful_step_count=12)
