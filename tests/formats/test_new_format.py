"""A format is its rules, a command, and one line in the table."""

from support.agents import Scripted

import rebut
from rebut.commands.project import Project
from rebut.commands.requests import Running
from rebut.core.debate import Debate
from rebut.core.events import Closed, Opened, Turn
from rebut.core.steps import Ask, Due
from rebut.formats import FORMATS, Format
from rebut.web.card import saved_html


class PollOpened(Opened):
    motion: str


class Vote(Turn):
    aye: bool


class Poll(Debate):
    format, phases, own_events, stage = "poll", {"vote": Vote}, (PollOpened,), "voting"
    title = property(lambda self: self.opened.motion)
    record = property(lambda self: f"{self.id}.txt")

    def step(self):
        if not self.turns:
            return Ask((Due("voter", "vote", 1),))
        return Closed(outcome="CARRIED", reason="One vote was cast.", exit_status=0)

    def violations(self, due, turn):
        return []

    def briefing(self, due):
        return [f"The motion is: {self.title}"]

    def task(self, due):
        return "Vote."

    def records(self):
        return {self.record: self.title}

    def describe(self, event):
        return "A vote was cast." if event in self.turns else ""

    def conclusion(self, record):
        return f"Carried: {self.title}"


class PollFormat(Format):
    def rules(self):
        return Poll


def test_it_runs_lists_shows_and_has_a_card(project, monkeypatch):
    monkeypatch.setitem(FORMATS, "poll", PollFormat())
    with Project() as opened, opened.launcher(Running(agents=[Scripted({"aye": True})])) as launcher:
        launcher.assign(["voter"])
        launcher.claim("poll-1")
        opened.mailbox.open(Poll("poll-1"), PollOpened(motion="Tabs"), *launcher.joins())
        launcher.run("poll-1")
        (project / "card.html").write_text(saved_html(opened, "poll-1"))

    assert [(one.id, one.outcome) for one in rebut.debates()] == [("poll-1", "CARRIED")]
    assert rebut.show("poll").text == "A vote was cast.\n\nCarried: Tabs"
    assert (project / "poll-1.txt").read_text() == "Tabs"
    assert "A vote was cast." in (project / "card.html").read_text()
