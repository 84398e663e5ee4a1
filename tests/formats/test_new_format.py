"""A format is one folder: this one is written outside the package, and nothing else is edited."""

import json
import subprocess
import sys

import pytest
from support.agents import reciting
from support.checkouts import write

POLL = {
    "__init__.py": "",
    "format.py": """
from rebut.engine.format import Format

class PollFormat(Format):
    name = "poll"
    tones = {"good": "CARRIED"}

    def rules(self):
        from rebut.formats.poll.rules import Poll
        return Poll

FORMAT = PollFormat()
""",
    "rules.py": """
from rebut.core.debate import Debate
from rebut.core.events import Closed, Opened, Turn
from rebut.core.steps import Ask, Due
from rebut.text.templates import render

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

    def faults(self, due, turn): return []
    def briefing(self, due): return [render("poll/motion.md", motion=self.title)]
    def task(self, due): return "Vote."
    def records(self): return {self.record: self.title}
    def describe(self, event): return "A vote was cast." if event in self.turns else ""
    def conclusion(self, record): return f"Carried: {self.title}"
""",
    "templates/motion.md": "The motion is: {{ motion }}",
    "command.py": """
import click
from rebut.ui.cli.options import running_options
from rebut.ui.cli.output import finish

@click.command()
@click.argument("motion")
@running_options
def poll(motion, as_json, **options):
    "Put a motion to the vote."
    from rebut.commands.launcher import Launcher
    from rebut.commands.project import Project
    from rebut.formats.poll.rules import Poll, PollOpened

    with Project(options["root"]) as project, Launcher(project, options) as launcher:
        launcher.assign(["voter"])
        launcher.claim("poll-1")
        project.mailbox.open(Poll("poll-1"), PollOpened(motion=motion), *launcher.joins())
        return finish(launcher.run("poll-1"), as_json=as_json)

COMMANDS = (poll,)
""",
}


@pytest.fixture
def rebut(project, tmp_path):
    write(tmp_path / "formats/poll", POLL)
    main = (
        f"import rebut.formats; rebut.formats.__path__.append({str(tmp_path / 'formats')!r})\n"
        "from rebut.ui.cli import main; main()"
    )

    def run(*words):
        done = subprocess.run([sys.executable, "-c", main, *words], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_it_runs_lists_shows_and_has_a_card(rebut, project, tmp_path):
    assert "Put a motion to the vote." in rebut("--help")
    voter = reciting(tmp_path, {"vote": {"aye": True}})
    assert json.loads(rebut("poll", "Tabs", "--agent", voter, "--json"))["outcome"] == "CARRIED"
    assert "poll-1 — Tabs | complete | 1 turns | CARRIED" in rebut("list")
    assert rebut("show", "poll") == "A vote was cast.\n\nCarried: Tabs\n"
    assert (project / "poll-1.txt").read_text() == "Tabs"
    rebut("show", "poll", "--html", "card.html")
    assert "A vote was cast." in (project / "card.html").read_text()
