"""A full disk, a read-only project, a damaged store and a clock that jumps."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from support import command, debates
from support.agents import Scripted
from support.duels import turn

import rebut
from rebut.engine import journal

needs_mounts = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is needed to mount a disk")


def mounted(mounts, *program):
    words = ["bwrap", "--dev-bind", "/", "/", *map(str, mounts), *map(str, program)]
    return subprocess.run(words, capture_output=True, text=True)


@needs_mounts
@pytest.mark.parametrize("format", debates.FORMATS)
def test_a_full_disk_is_a_clear_error_and_the_debate_goes_on_once_there_is_room(format, project, size, dice):
    spare = [dice.randrange(400_000) for _ in range(size(3, 40))]
    script = Path(__file__).with_name("full_disk.py")
    ran = mounted(
        ["--size", 4_000_000, "--tmpfs", project], sys.executable, script, format, project, 0, *spare
    )
    assert ran.returncode == 0, ran.stderr
    trials = json.loads(ran.stdout)
    assert trials[0]["error"]
    assert all(trial["whole"] and "space" in (trial["error"] or "space") for trial in trials), ran.stdout


@needs_mounts
def test_a_read_only_project_can_be_read_and_refuses_a_debate(project):
    id = debates.begin("duel", debates.prepare(project)).id

    def run(*words):
        return mounted(["--ro-bind", project, project], command.REBUT, *words)

    assert (id in run("list").stdout, "MAX_TURNS" in run("show", id).stdout) == (True, True)
    for words in (["duel", "plan.md", "--again"], ["verify", "shop.py"], ["pair", "Do it."]):
        refused = run(*words, "--agent", "open")
        assert refused.returncode == 4
        assert "Read-only file system. Check the folder's permissions" in refused.stderr, refused.stderr


def change_log(project, statement):
    with closing(sqlite3.connect(project / ".rebut/log.db")) as db:
        db.executescript(statement)


def test_a_newer_store_is_refused_and_left_as_it_is(project):
    debates.begin("duel", debates.prepare(project))
    change_log(project, "PRAGMA user_version = 99")
    before = (project / ".rebut/log.db").read_bytes()
    for words in (["list"], ["duel", "plan.md", "--agent", "open"]):
        ran = command.rebut(*words)
        assert (ran.status, "Upgrade rebut" in ran.err) == (2, True)
    assert (project / ".rebut/log.db").read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [
        "DROP TABLE events",
        "UPDATE debates SET summary = '[]'",
        "UPDATE debates SET summary = '{}'",
        "UPDATE events SET body = '{' WHERE sequence = 5",
        "UPDATE events SET kind = 'Unheard' WHERE sequence = 5",
        "UPDATE events SET body = replace(body, 'OPEN_TO_DEBATE', 'DISSENTING')",
        "UPDATE debates SET length = 99",
        "DELETE FROM events",
        "DELETE FROM events WHERE sequence = 1",
        "DELETE FROM events WHERE sequence = 5",
        "DELETE FROM events WHERE sequence > 8",
    ],
)
def test_a_damaged_store_is_named_and_the_record_is_kept(project, damage):
    result = debates.begin("duel", debates.prepare(project))
    record = Path(result.record).read_text()
    change_log(project, f"UPDATE debates SET result = NULL; {damage}")
    with pytest.raises(rebut.RebutError, match=r"log\.db is damaged .*move it aside"):
        rebut.show(result.id)
    assert Path(result.record).read_text() == record


def test_a_new_log_takes_nothing_from_one_that_was_moved_aside(project):
    debates.begin("duel", debates.prepare(project))
    log = project / ".rebut/log.db"
    with closing(sqlite3.connect(log)) as reader:
        reader.execute("SELECT * FROM debates")
        debates.begin("roundtable", project)
        left_by_a_crash = log.with_name("log.db-wal").read_bytes()
    log.rename(log.with_name("damaged.db"))
    log.with_name("log.db-wal").write_bytes(left_by_a_crash)
    id = debates.begin("verify", project).id
    assert [debate.id for debate in rebut.debates()] == [id]


def test_random_damage_gives_the_right_result_or_a_clear_error(project, size, dice):
    result = debates.begin("verify", debates.prepare(project))
    log = project / ".rebut/log.db"
    whole = log.read_bytes()
    for _ in range(size(40, 1000)):
        at = dice.randrange(len(whole))
        noise = dice.randbytes(dice.choice([1, 8, 500]))
        log.write_bytes(whole[:at] + dice.choice([b"", noise + whole[at + len(noise) :]]))
        try:
            assert [debate.outcome for debate in rebut.debates()] == ["RISKY"]
            shown = rebut.show(result.id)
            assert (shown.outcome, debates.said(shown)) == ("RISKY", debates.said(result))
        except rebut.RebutError as error:
            assert "log.db" in str(error)


@pytest.fixture
def clock(monkeypatch):
    class Jumping(datetime):
        ahead = timedelta()

        @classmethod
        def now(cls):
            return datetime.now() + cls.ahead

    monkeypatch.setattr(journal, "datetime", Jumping)
    return Jumping


@pytest.mark.parametrize("format", debates.FORMATS)
def test_a_clock_that_jumps_does_not_disturb_a_running_debate(format, tmp_path, clock, dice):
    def jump_then_answer(brief, workspace):
        clock.ahead += timedelta(days=dice.uniform(-400, 400))
        return debates.answer(brief, workspace)

    expected = debates.begin(format, debates.prepare(tmp_path / "steady"))
    result = debates.begin(format, debates.prepare(tmp_path / "jumpy"), Scripted(jump_then_answer))
    assert (result.outcome, debates.said(result)) == (expected.outcome, debates.said(expected))


def test_a_jump_past_an_open_seats_deadline_loses_nothing(plan, clock):
    id, _ = (rebut.join(plan, name).id for name in ("Ann", "Bob"))
    rebut.say(id, "Ann", turn())
    clock.ahead = timedelta(days=1)
    assert rebut.show(id).outcome == "TIMEOUT"
    rebut.resume(id, detach=True)
    assert rebut.say(id, "Bob", turn()).accepted
    rebut.cancel(id)


def test_a_log_that_is_removed_during_a_debate_stops_it(project):
    def remove_then_answer(brief, workspace):
        (project / ".rebut/log.db").unlink()
        return debates.answer(brief, workspace)

    with pytest.raises(rebut.RebutError, match="was removed or replaced"):
        debates.begin("duel", debates.prepare(project), Scripted(remove_then_answer))
