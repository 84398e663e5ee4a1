"""A log of store format 1 opens, whole."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import debates

import rebut


@pytest.fixture
def stored(project):
    (project / ".rebut").mkdir()
    with closing(sqlite3.connect(project / ".rebut/log.db")) as db:
        db.executescript(Path(__file__).with_name("version-1.sql").read_text())
    return rebut.debates()[::-1]


def test_each_format_opens_with_all_its_turns_and_its_record_is_rebuilt(stored):
    shown = [rebut.show(debate.id) for debate in stored]
    assert [(result.format, result.outcome, len(result.transcript)) for result in shown] == [
        ("duel", "MAX_TURNS", 6),
        ("verify", "SAFE", 9),
        ("pair", "resolved", 5),
        ("roundtable", "complete", 6),
        ("duel", None, 1),
    ]
    assert all(Path(result.record).exists() for result in shown)
    [finding] = shown[1].details["findings"]
    assert (finding["standing"], finding["evidence"][0]["result"]) == ("waived", "reproduced")
    assert shown[2].details["decided_by"] == "human"


def test_an_unfinished_debate_goes_on(stored, project):
    assert debates.resume(stored[-1].id, project).turns == 6
