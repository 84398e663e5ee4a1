"""What a person, or a pipe, sees of a debate while it runs."""

import re
import shlex
import shutil
import signal
import subprocess

import pytest
from support import duels, pairs, reviews
from support.agents import program, reciting
from support.command import REBUT, eventually, rebut, start
from support.pages import get, say

ESCAPES = "\x1b[2J\x1b]0;a title\x07\r\x08[red]\u202e"
WIDTH = 70


@pytest.fixture
def terminal(project, tmp_path):
    """Runs rebut in a real terminal, and gives what the terminal shows once it holds some text."""
    if not shutil.which("tmux"):
        pytest.skip("The terminal's tests need tmux.")

    def tmux(*words):
        # A relative path, since that of a socket must be short.
        return subprocess.check_output(["tmux", "-u", "-S", "socket", *words], cwd=tmp_path, text=True)

    def run(*words, until):
        line = f"{shlex.join([REBUT, *words])}; echo The end.; read line"
        tmux("new-session", "-d", "-x", str(WIDTH), "-y", "200", "-c", str(project), line)
        eventually(lambda: until in tmux("capture-pane", "-p"))
        return tmux("capture-pane", "-p"), tmux("capture-pane", "-p", "-e")

    yield run
    tmux("kill-session")


def test_a_terminal_shows_the_stage_who_is_speaking_and_the_time(terminal, plan, tmp_path):
    thinker = program(tmp_path, "import time; time.sleep(600)")

    screen, _ = terminal("duel", "plan.md", "--agent", thinker, until="speaking")

    assert re.search(r"debating · critic speaking · \d:\d\d$", screen.strip())


def test_an_agents_words_stay_indented_text_and_the_outcome_is_coloured(terminal, plan, tmp_path):
    position = f"{ESCAPES} {'价' * WIDTH} Outcome: ACCEPTED_CONSENSUS"
    agent = reciting(tmp_path, duels.script("DISSENTING", position=position))

    screen, coloured = terminal("duel", "plan.md", "--agent", agent, until="The end.")

    assert screen.startswith("Duel duel-")
    assert "\ufffd[2J\ufffd]0;a title\ufffd \ufffd[red]\ufffd" in screen
    assert all(line.startswith("  ") for line in screen.split("\n") if "价" in line or "ACCEPTED" in line)
    assert "\x1b[31mDISSENT\x1b" in coloured
    assert "speaking" not in screen
    assert re.search(r"`rebut watch duel-\w+`", screen)


def test_a_pipe_gets_plain_lines_and_one_status_for_each_stage(plan, tmp_path):
    ran = rebut("duel", plan, "--agent", reciting(tmp_path, duels.script(position=ESCAPES)))

    assert re.findall(r"^\[(\w+) · \d+:\d\d\]$", ran.err, re.MULTILINE) == ["debating", "ended"]
    assert re.findall(r"^Turn (\d)", ran.err, re.MULTILINE) == list("123456")
    assert (ran.err + ran.out).replace("\n", "").isprintable()


def test_the_page_is_named_at_the_start_and_in_the_report_beside_the_command_that_revives_it(plan, tmp_path):
    agent = reciting(tmp_path, duels.script("DISSENTING"))

    ran = rebut("duel", plan, "--agent", agent)
    again = rebut("duel", plan, "--agent", agent, "--again", "--json").json

    url, id = re.search(r"^Live: (\S+=(\S+))", ran.err, re.MULTILINE).groups()
    assert f"Page: {url} (served by `rebut watch {id}`)" in ran.out
    assert again["card_url"] == url.replace(id, again["id"])


def test_a_blind_turn_is_not_printed_while_an_open_seat_is_due_and_ctrl_c_names_the_debate(project):
    (project / "shop.py").write_text(reviews.BUGGY)
    with start("verify", "shop.py", "--agent", "open", "--debaters=2", "--id", "review") as process:
        try:
            url = next(line for line in process.stderr if line.startswith("Live:")).split()[1]
            next(line for line in process.stderr if line.startswith("[evaluate"))
            assert say("review", "pro", reviews.raises(reviews.finding(claim="A secret.")))
            assert "stays sealed" in get(url).text
        finally:
            process.send_signal(signal.SIGINT)
        printed = process.stderr.read()

    assert "A secret." not in printed
    assert "rebut continue review --resume" in printed
    assert process.returncode == 130


def test_each_of_several_debates_is_shown_from_its_start(project, tmp_path):
    workflow = "pairs:\n" + "".join(f"  - {{name: {name}, scope: shop.py}}\n" for name in ("one", "two"))
    roles = {
        f".ratchet/pairs/{name}/{seat}.md": "Look."
        for name in ("one", "two")
        for seat in ("generative", "adversarial")
    }
    pairs.shop(project, {".ratchet/workflow.yaml": workflow, **roles})
    (project / "shop.py").write_text(reviews.CORRECT)

    ran = rebut(
        "pair", "--agent", reciting(tmp_path, {"generative": pairs.DONE, "adversarial": pairs.ACCEPT})
    )

    assert re.findall(r"^Pair (\w+)-", ran.err, re.MULTILINE) == ["one", "two"]
    assert ran.err.count("Round 1, adversarial: ACCEPT") == 2
