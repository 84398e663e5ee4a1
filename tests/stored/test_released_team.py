"""A team's database as release 0.2.0 left it (see make_team_release.py), under today's server and worker."""

import json
import lzma
from pathlib import Path

import pytest
from stored.test_released_project import holds
from support import debates
from support.command import eventually
from support.postgres import query
from support.team import Team, use

import rebut

pytestmark = pytest.mark.slow

STORED = json.loads(Path(__file__).with_name("team-0.2.0.json").read_text())
SHOWN = STORED["shown"]


@pytest.fixture
def team(postgres, project, tmp_path, monkeypatch):
    """With a server, and no worker yet."""
    url = postgres.new_database()
    query(url, lzma.decompress(Path(__file__).with_name("team-0.2.0.sql.xz").read_bytes()))
    debates.prepare(project)
    with Team(url, tmp_path / "team") as team:
        team.start_server()
        use(monkeypatch, team, STORED["token"], "acme/shop")
        yield team
        assert "Traceback" not in team.output()


def test_every_debate_shows_what_it_did(team):
    assert {debate.id for debate in rebut.debates()} == {then["id"] for then in SHOWN.values()}
    for name, then in SHOWN.items():
        served = team.request("GET", f"/api/debates/{then['id']}?repository=acme/shop", STORED["token"])[1]
        shown = rebut.show(then["id"]).to_json(transcript=True)
        for field in then.keys() - {"root"}:
            assert holds(served[field], then[field]), (name, field)
            assert field == "record" or holds(json.loads(json.dumps(shown[field])), then[field]), (
                name,
                field,
            )
    [finding] = rebut.show(SHOWN["waived verify"]["id"]).details["findings"]
    assert (finding["standing"], finding["evidence"][0]["result"]) == ("waived", "reproduced")


def test_what_was_unfinished_goes_on_from_its_last_turn(team):
    team.start_worker("--takeover", 1)
    for name in ("queued duel", "running duel"):
        eventually(lambda name=name: rebut.show(SHOWN[name]["id"]).outcome == "MAX_TURNS", patience=180)
    assert len(team.calls) == 12 - SHOWN["running duel"]["turns"]
    then = SHOWN["interrupted verify"]
    result = rebut.resume(then["id"])
    assert result.outcome and holds(result.transcript[: then["turns"]], then["transcript"])


def test_a_waiver_still_holds_for_the_repository(team):
    team.start_worker()
    [finding] = rebut.recheck(SHOWN["waived verify"]["id"]).details["findings"][:1]
    assert finding["standing"] == "waived"
