"""Any sequence of calls, from two connections, against a plain model of the rules."""

import asyncio
import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from rebut import InputError
from rebut.commands.project import Project
from rebut.commands.roundtable import open_seats, opening
from rebut.formats.roundtable.debate import Noted, Roundtable

MAX_CHARS = 12
TEXT = st.text(max_size=MAX_CHARS + 2)


class Table(RuleBasedStateMachine):
    @initialize(
        seats=st.integers(1, 3), rounds=st.integers(1, 4), started=st.integers(0, 3).map(lambda n: n < 3)
    )
    def open(self, seats, rounds, started):
        self.stack = ExitStack()
        self.root = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.mailboxes = [self.connect(), self.connect()]
        self.seats, self.rounds = "abc"[:seats], rounds
        agents = [{"id": seat} for seat in self.seats]
        opened = opening("t", agents, rounds=rounds, max_chars=MAX_CHARS, turn_timeout=3600)
        self.mailbox.open(Roundtable("t"), opened, *open_seats(opened))
        self.order = [(round + 1, seat) for round in range(rounds) for seat in self.seats]
        self.said, self.signed_off, self.notes = [], set(), []
        self.started = self.adjourned = False
        self.outcome = None
        if started:
            self.start()

    def connect(self):
        return self.stack.enter_context(Project(self.root)).mailbox

    @property
    def mailbox(self):
        return self.mailboxes[0]

    @property
    def due(self):
        return self.order[0] if self.started and not self.outcome else None

    def move_on(self):
        del self.order[0]
        if not self.order or self.signed_off == set(self.seats):
            self.outcome = "complete"

    def change(self, decide, *, allowed):
        if allowed:
            self.mailbox.change("t", decide)
        else:
            with pytest.raises(InputError):
                self.mailbox.change("t", decide)

    @rule(restart=st.booleans())
    def use_another_connection(self, restart):
        self.mailboxes = [self.connect() if restart else self.mailboxes[1], self.mailbox]

    @rule()
    def start(self):
        self.change(lambda table: table.start("?"), allowed=not self.started and not self.outcome)
        self.started = True

    @precondition(lambda self: self.due)
    @rule(signoffs=st.lists(st.booleans(), min_size=2, max_size=6))
    def speak_in_turn(self, signoffs):
        for signoff in signoffs:
            if self.due:
                self.speak(self.seats.index(self.due[1]), f"Turn {len(self.said)}", signoff)

    @rule(index=st.integers(0, 2), content=TEXT, signoff=st.booleans())
    def speak(self, index, content, signoff):
        seat = self.seats[index % len(self.seats)]
        receipt = asyncio.run(self.mailbox.submit("t", seat, {"content": content, "signoff": signoff}))
        is_due = bool(self.due) and self.due[1] == seat
        assert receipt.out_of_turn == (not is_due)
        assert receipt.accepted == (is_due and bool(content.strip()) and len(content) <= MAX_CHARS)
        if receipt.accepted:
            self.said.append((len(self.said) + 1, *self.due, content, signoff))
            self.signed_off = self.signed_off | {seat} if signoff else set()
            self.move_on()

    @precondition(lambda self: self.due)
    @rule()
    def stay_silent(self):
        self.mailbox.change("t", lambda table: [table.lapse([self.due[1]])])
        self.move_on()

    @rule(key=st.sampled_from("xy"), value=TEXT)
    def note(self, key, value):
        noted = Noted(key=key, value=value, author="a")
        self.change(lambda table: table.note(noted), allowed=not self.adjourned)
        self.notes += [] if self.adjourned else [(key, value)]

    @precondition(lambda self: self.said or not self.started)
    @rule()
    def adjourn(self):
        self.mailbox.change("t", lambda table: table.adjourn())
        self.adjourned, self.outcome = True, self.outcome or "closed"

    @invariant()
    def every_connection_sees_what_the_model_does(self):
        for table in (mailbox.look("t") for mailbox in self.mailboxes):
            assert [(due.round, due.seat) for due in table.due] == ([self.due] if self.due else [])
            assert (table.closed and table.closed.outcome) == self.outcome
            assert turns(table.lines()) == self.said
            assert table.signoffs.keys() == self.signed_off
            assert {noted.key: noted.value for noted in table.board} == dict(self.notes)

    @precondition(lambda self: self.outcome)
    @invariant()
    def silence_is_no_success(self):
        passed = self.outcome == "complete" and bool(self.said)
        assert (self.mailbox.look("t").closed.exit_status == 0) == passed

    @precondition(lambda self: self.adjourned)
    @invariant()
    def the_archive_is_whole(self):
        def read(name):
            return (self.root / ".rebut/logs/t" / name).read_text()

        assert turns(map(json.loads, read("events.jsonl").splitlines())) == self.said
        assert [
            (w["key"], w["value"]) for w in map(json.loads, read("board.jsonl").splitlines())
        ] == self.notes
        result = json.loads(read("result.json"))
        assert result["rounds_completed"] == self.rounds - len({round for round, _ in self.order})
        assert result.get("early", False) == (self.signed_off == set(self.seats))

    def teardown(self):
        if hasattr(self, "stack"):
            self.stack.close()


def turns(lines):
    return [(t["turn"], t["round"], t["speaker"], t["content"], t.get("signoff", False)) for t in lines]


TestTable = Table.TestCase
TestTable.settings = settings(max_examples=60, stateful_step_count=20)
