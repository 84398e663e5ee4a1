"""Duels against a server and two workers."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import command, debates, pairs
from support.checkouts import repository, write
from support.duels import quote, turn
from support.mcp import launched
from support.team import Gate, usual_answer

import rebut
from rebut import cancel, delete
from rebut.git.frozen import Trees
from rebut.team.transfer import check_out


def test_a_duel_ends_as_it_does_on_one_machine(team, project, tmp_path, monkeypatch):
    ran = command.rebut("duel", "plan.md", "--json")
    shared = rebut.show(ran.json["id"][:8])
    assert f"Team page: {team.url}/r/{team.repository.replace('/', '~')}/?task_id={shared.id}" in ran.err
    assert [(debate.id, debate.status) for debate in rebut.debates()] == [(shared.id, "complete")]
    assert not (project / ".rebut/log.db").exists()
    assert [(one["action"], one["by"]) for one in ran.json["signed"]] == [("opened", "ada")]

    monkeypatch.delenv("REBUT_SERVER")
    local = debates.begin("duel", debates.prepare(tmp_path / "alone"))
    assert (ran.status, shared.outcome, debates.said(shared)) == (0, local.outcome, debates.said(local))
    assert shared.details["cautions"] == local.details["cautions"]
    assert "MAX_TURNS" in Path(shared.record).read_text()


def test_seats_quote_the_repository_and_an_open_seat_takes_its_turns(team, project):
    write(project, {"notes.txt": "Prices change hourly.\n"})
    id = rebut.duel("plan.md", agents=["open", "house"], detach=True).id
    cited = turn(
        new_argument={"claim": "Stale.", "evidence": [{"path": "notes.txt", "text": "change hourly"}]}
    )
    assert rebut.wait(id, "critic").brief.round == 1
    assert rebut.rehearse(id, "critic", cited).rejected == ()
    assert (
        "is not in plan.md"
        in rebut.say(
            id, "critic", turn(new_argument={"claim": "No.", "evidence": [quote() | {"text": "made up"}]})
        ).rejected[0]
    )
    assert rebut.say(id, "critic", cited).accepted
    assert rebut.wait(id, "critic", timeout=120).brief.round == 2
    assert rebut.say(id, "critic", cited, phase="duel", round=1).receipt.repeated
    # A debate that waits for a person holds no worker.
    command.eventually(lambda: not team.rows("SELECT id FROM rebut_debates WHERE id = %s AND job > 0", id))
    assert (rebut.show(id).status, rebut.show(id).turns) == ("waiting", 2)


def test_a_deadline_is_the_servers_to_apply(team):
    id = rebut.join("plan.md", "Ann", turn_timeout=0.5).id
    assert rebut.wait(id, "Ann", timeout=120).debate.closed.outcome == "TIMEOUT"


@pytest.mark.slow
def test_a_cancelled_debate_is_continued_and_then_deleted(team):
    team.answer = gate = Gate(lambda brief: brief.round == 2)
    id = rebut.duel("plan.md", detach=True).id
    command.eventually(lambda: gate.held)
    assert rebut.show(id).status == "running"
    with pytest.raises(rebut.InputError, match="is running"):
        delete(id)
    assert (cancel(id).status, rebut.show(id).turns) == ("interrupted", 2)
    gate.open.set()
    assert rebut.resume(id).outcome == "MAX_TURNS"
    delete(id)
    assert rebut.debates() == []


@pytest.mark.slow
def test_an_agent_that_gives_no_turn_ends_the_duel_with_the_usual_status(team):
    team.answer = lambda brief: "No JSON here."
    ran = command.rebut("duel", "plan.md", "--json")
    assert (ran.status, ran.json["outcome"]) == (4, "INVALIDATED")


@pytest.mark.parametrize("agent", ["cmd:touch ran", "claude", "openai:gpt-5"])
def test_a_client_names_only_the_workers_slots(team, agent):
    with pytest.raises(rebut.InputError, match=r"no slot of the team's workers.*house, open"):
        rebut.duel("plan.md", agents=[agent])
    assert rebut.debates() == []


def test_files_laid_out_like_a_git_folder_are_no_repository_on_a_worker(project, tmp_path):
    config = "[core]\nrepositoryformatversion = 0\nbare = false\nworktree = ..\n"
    files = {"HEAD": "ref: refs/heads/main\n", "objects/x": "", "refs/x": "", "config": config}
    assert not Trees(write(tmp_path / "whole", files)).is_repository
    uploaded = Trees(repository(project, {"a": ""}))
    write(project, files)
    check_out(uploaded, uploaded.freeze(), tmp_path / "worker")
    assert sorted(path.name for path in (tmp_path / "worker").iterdir()) == ["a", "config", "objects", "refs"]


def test_a_secret_file_is_no_document_for_a_team(team, project):
    write(project, {"secrets.txt": "The key is 1234.\n"})
    with pytest.raises(rebut.InputError, match="secret file"):
        rebut.duel("secrets.txt")
    assert rebut.debates() == []


@pytest.mark.slow
async def test_an_agent_starts_and_argues_a_duel_through_mcp(team):
    async with launched() as tools:
        id = (await tools.call("start_duel", document="plan.md", agents=["open", "house"]))["id"]
        for round in (1, 2, 3):
            while (await tools.wait("critic", id))["status"] == "timeout":
                pass
            await tools.say(
                "critic", usual_answer(SimpleNamespace(phase="duel", seat="critic", round=round)), id
            )
        result = await tools.result(id)
    assert (result["outcome"], Path(result["record"]).is_file()) == ("MAX_TURNS", True)
    assert len(team.calls) == 3


@pytest.mark.slow
def test_a_pair_stays_on_this_machine_and_is_listed_with_the_teams_debates(team, project):
    shared = rebut.join("plan.md", "Ann").id
    local = pairs.debate([pairs.writes({"new.py": "A = 1\n"})], [pairs.ACCEPT])
    assert {debate.id for debate in rebut.debates()} == {shared, local.id}
    assert rebut.show(local.id).outcome == "consensus"
    assert team.rows("SELECT id FROM rebut_debates WHERE repository = %s", team.repository) == [(shared,)]
    uploaded = team.rows("SELECT data FROM rebut_objects WHERE repository = %s", team.repository)
    assert (b"A = 1\n",) not in uploaded


def test_a_note_with_bytes_that_are_no_text_reaches_the_server(team):
    id = rebut.cancel(rebut.join("plan.md", "Ann").id).id
    assert rebut.resume(id, note="Caf\udce9.", detach=True).status == "waiting"


def test_two_who_open_the_same_duel_at_once_get_one_duel(team):
    with ThreadPoolExecutor(2) as pool:
        ids = set(pool.map(lambda name: rebut.join("plan.md", name).id, ("Ann", "Bob")))
    assert [{debate.id} for debate in rebut.debates()] == [ids]
