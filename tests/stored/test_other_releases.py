"""A log that this release shares with a later one."""

import json
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from support.duels import quote, turn

import rebut
from rebut.commands.project import Project
from rebut.core.events import Event
from rebut.formats import FORMATS
from rebut.store.codec import decode, encode, kinds
from rebut.store.protocols import RELEASE, Row

COMMON = "Joined FileFrozen FilesChanged TurnAccepted TurnRefused Forfeited Spent Interrupted Resumed"
ENDINGS = "Decided Closed"
CODE = "ScopeRead GuardsRan TreeSaved"
RELEASED_EVENTS = {
    "duel": "DuelOpened",
    "verify": f"VerifyOpened Waived {CODE}",
    "pair": f"PairOpened Inherited RoundGranted Restarted Moved Filed Undone Redone {CODE}",
    "roundtable": "RoundtableOpened Started Skipped Noted Adjourned",
}


@pytest.fixture
def id(plan):
    id, _ = (rebut.join(plan, name).id for name in ("Ann", "Bob"))
    assert rebut.say(id, "Ann", turn(new_argument={"claim": "It is stale.", "evidence": [quote()]})).accepted
    return id


def rewrite(id, change=lambda rows: rows, **summary):
    with Project() as project:
        stored, rows = replace(project.log.summary(id), **summary), change(project.log.read(id))
        project.log.delete(id)
        project.log.append(stored, 0, rows)
        return rows


def with_a_field_in_every_object(row):
    return Row(row.kind, json.dumps(json.loads(row.body, object_hook=lambda fields: fields | {"later": [1]})))


def test_unknown_fields_and_events_are_kept_and_the_debate_goes_on(id):
    later = Row("Applauded", '{"at": "2030-01-01T00:00:00Z", "by": "Ann"}')
    said = next(row for row in rewrite(id) if row.kind == "TurnAccepted")
    rows = rewrite(
        id, lambda rows: [*(with_a_field_in_every_object(r) if r == said else r for r in rows), later]
    )

    assert rebut.say(id, "Bob", turn()).accepted
    assert rebut.show(id).turns == 2
    with Project() as project:
        assert project.log.read(id)[: len(rows)] == rows
    for row in rows:
        again = encode(decode(row, FORMATS["duel"].rules()))
        assert (again.kind, json.loads(again.body)) == (row.kind, json.loads(row.body))


def test_what_an_agent_sends_stays_strict(id):
    assert rebut.say(id, "Bob", turn() | {"later": 1}).rejected == ("later: there is no such field.",)


def test_a_debate_that_needs_a_later_release_is_listed_but_not_judged(id):
    rewrite(id, oldest_release="0.10.0")
    assert [debate.id for debate in rebut.debates()] == [id]
    with pytest.raises(rebut.InputError, match=r"needs rebut 0\.10\.0 or later.*Upgrade"):
        rebut.say(id, "Bob", turn())


@pytest.mark.parametrize("format", RELEASED_EVENTS)
def test_released_events_keep_their_stored_names(format):
    assert kinds(FORMATS[format].rules()).keys() >= set(
        f"{COMMON} {ENDINGS} {RELEASED_EVENTS[format]}".split()
    )


def test_a_renamed_event_is_stored_as_before_and_its_subclass_is_not():
    class Renamed(Event):
        stored_as = "Old"

    class Special(Renamed):
        pass

    assert (encode(Renamed()).kind, encode(Special()).kind) == ("Old", "Special")


def test_the_store_knows_which_release_this_is():
    assert (
        tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["version"]
        == RELEASE
    )
