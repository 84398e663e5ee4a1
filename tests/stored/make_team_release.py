"""Runs a team with whichever rebut runs this, and dumps its database for the tests of later releases.

    python tests/stored/make_team_release.py tests/stored/team-VERSION

It writes `team-VERSION.sql.xz`, and in `team-VERSION.json` the token and what was shown of each debate.
Neither changes once it is committed.
"""

import json
import lzma
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import debates, reviews
from support.command import eventually
from support.postgres import INITDB, Postgres
from support.team import Gate, Team, usual_answer

import rebut

REPOSITORY = "acme/shop"
REPRODUCTION = reviews.REPRODUCTION | {"command": "python3 -S -B try_it.py"}


def proves(brief):
    if (brief.phase, brief.seat) == ("evaluate", "con"):
        return reviews.raises(reviews.finding(REPRODUCTION))
    return reviews.responds("agree") if brief.phase == "challenge" else usual_answer(brief)


def hold(team, picks, start):
    """The id of a debate, once the call that `picks` chooses is under way."""
    team.answer = gate = Gate(picks)
    id = start().id
    eventually(lambda: gate.held, patience=300)
    return id


def store(team):
    yield "ended duel", rebut.duel("plan.md").id
    team.answer = proves
    proven = rebut.verify(None, ["shop.py"], effort="standard")
    assert proven.details["findings"][0]["standing"] == "proven", proven.text
    yield "waived verify", rebut.waive(proven.id, "F1", reason="Refunds are negative totals.").id
    Path("shop.py").write_text(reviews.BUGGY.replace("def total", "def subtotal"))
    id = hold(
        team,
        lambda brief: brief.phase == "challenge",
        lambda: rebut.verify("Is a total ever wrong?", ["shop.py"], effort="thorough", rounds=2, detach=True),
    )
    yield "interrupted verify", rebut.cancel(id).id
    eventually(lambda: not team.rows("SELECT id FROM procrastinate_jobs"), patience=300)
    yield (
        "running duel",
        hold(team, lambda brief: brief.round == 2, lambda: rebut.duel("plan.md", topic="Now", detach=True)),
    )
    team.workers[0].kill()
    yield "queued duel", rebut.duel("plan.md", topic="Later", detach=True).id


def dump(url):
    """As INSERT statements and without psql's commands, so that any client can load it."""
    command = [Path(INITDB).resolve().with_name("pg_dump"), "--no-owner", "--inserts", url]
    lines = subprocess.check_output(command).splitlines(keepends=True)
    return b"".join(line for line in lines if not line.startswith((b"\\restrict", b"\\unrestrict")))


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as postgres,
        Team(postgres.new_database(), Path(folder, "team")) as team,
    ):
        os.chdir(debates.prepare(Path(folder, "shop")))
        token = team.token("ada")
        os.environ.update(REBUT_SERVER=team.url, REBUT_TOKEN=token, REBUT_REPOSITORY=REPOSITORY)
        team.start_worker()
        team.start_server()
        shown = {
            name: team.request("GET", f"/api/debates/{id}?repository={REPOSITORY}", token)[1]
            for name, id in dict(store(team)).items()
        }
        Path(f"{target}.json").write_text(json.dumps({"token": token, "shown": shown}) + "\n")
        Path(f"{target}.sql.xz").write_bytes(lzma.compress(dump(team.database)))
