"""The menus, on a real terminal."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
from contextlib import contextmanager, suppress

from support.agents import reciting
from support.command import REBUT
from support.pairs import ACCEPT, DONE, folder_of, foreign, meta_of

DOWN, ENTER, ESCAPE = "\x1b[B", "\r", "\x1b"
PATIENCE = 120


class Terminal:
    def __init__(self, handle, process):
        self.handle, self.process, self.unread = handle, process, ""

    def sees(self, *texts):
        """Waits for each text in turn."""
        for text in texts:
            while text not in (shown := re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", self.unread)):
                assert select.select([self.handle], [], [], PATIENCE)[0], f"No {text!r} in {shown!r}"
                self.unread += os.read(self.handle, 65536).decode(errors="replace")
            self.unread = shown.partition(text)[2]
        return self

    def types(self, *keys):
        os.write(self.handle, "".join(keys).encode())
        return self

    def status(self):
        with suppress(OSError):
            while select.select([self.handle], [], [], PATIENCE)[0] and os.read(self.handle, 65536):
                pass
        return self.process.wait(PATIENCE)


@contextmanager
def terminal(*words):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 120, 0, 0))
    env = os.environ | {"TERM": "xterm", "PAGER": "sed s/^/paged:/", "PROMPT_TOOLKIT_NO_CPR": "1"}
    with subprocess.Popen([REBUT, *words], stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        try:
            yield Terminal(ours, process)
        finally:
            process.kill()
            os.close(ours)


def test_plain_rebut_leads_from_the_picker_through_the_transcript_to_a_verdict(project):
    foreign(project, "api-new", started="2026-04-01T00:00:00Z")
    old = foreign(project, "api-old", ["**REJECT**: no."] * 10, status="escalated", max_rounds=10)
    with terminal() as screen:
        screen.sees("Which debate?", "» api-new", "api-old").types(DOWN, ENTER)
        screen.sees("paged:", "Round 10", "» Start a new debate", "Give a verdict", "Done").types(DOWN, ENTER)
        screen.sees("after 10 of 10 rounds", "» Run another round", "Read the transcript").types(DOWN, ENTER)
        screen.sees("Reject it").types(DOWN, ENTER)
        screen.sees("Why?").types("Nearly.", ENTER)
        screen.sees("A change that it needs").types("Test it.", ENTER, ENTER)
        screen.sees("Decision: modify", "Done").types(ESCAPE)
        assert screen.status() == 3
    assert (meta_of(project, old)["reasoning"], meta_of(project, old)["required_changes"]) == (
        "Nearly.",
        ["Test it."],
    )


def test_an_interrupted_debate_is_resumed_from_its_menu(shop, tmp_path):
    agent = reciting(tmp_path, {"generative": DONE, "adversarial": ACCEPT})
    with terminal("continue", foreign(shop), "--agent", agent) as screen:
        screen.sees("1 of 3 rounds done", "» Resume", "Restart", "Abandon", "--resume").types(ENTER)
        screen.sees("Decision: ACCEPT", "» Start a new debate", "Done").types("\x03")
        assert screen.status() == 0


def test_a_recovered_debate_offers_viewing_first_and_then_resuming(project):
    with terminal("show", foreign(project, meta="{")) as screen:
        screen.sees("was rebuilt", "» View it", "Run it again", "Delete it").types(ENTER)
        screen.sees("Recovered:", "» Continue it", "Done").types(ESCAPE)
        assert screen.status() == 0


def test_deleting_asks_first(project):
    id = foreign(project)
    for keys, said, is_kept in (([ENTER], "Kept", True), ([DOWN, ENTER], "Deleted", False)):
        with terminal("delete", id) as screen:
            screen.sees("for good?", "» Keep it", "Delete it").types(*keys).sees(said)
        assert folder_of(project, id).exists() == is_kept


def test_with_no_debates_plain_rebut_offers_to_start_one(project):
    with terminal() as screen:
        screen.sees("No debates here yet", "» Start a new debate", "Done").types(ENTER)
        screen.sees("» Pair", "Verify", "Duel").types(ESCAPE)
        assert screen.status() == 0
