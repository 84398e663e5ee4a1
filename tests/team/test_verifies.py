"""Verifies against a server and two workers."""

import json
import time
from pathlib import Path

import pytest
from support import command, reviews
from support.agents import Scripted
from support.checkouts import commit, git, repository, write
from support.command import eventually
from support.reviews import BUGGY, CORRECT, NOTHING, SIGN_OFF, standings
from support.team import Gate, proves_the_bug, use

import rebut
from rebut import cancel
from rebut.team.remote import Server

SECRET = "sk-do-not-upload"


def finds_nothing(brief):
    return NOTHING if brief.phase == "evaluate" else SIGN_OFF


@pytest.fixture
def branch(team, project):
    """A branch whose commit breaks what worked on main."""
    commit(project, {"shop.py": CORRECT})
    git(project, "switch", "--quiet", "--create", "discount")
    commit(project, {"shop.py": BUGGY})
    team.answer = proves_the_bug
    return project


def clone(project, folder):
    git(project, "clone", "--quiet", project, folder)
    git(folder, "branch", "main", "origin/main")
    return folder


@pytest.mark.slow
def test_a_proof_is_found_on_a_worker_remembered_on_another_machine_and_then_fixed(team, branch, tmp_path):
    ran = command.rebut("verify", "--base", "main", "--json", "--sarif", tmp_path / "found.sarif")
    [finding] = ran.json["findings"]
    assert (ran.status, finding["standing"], finding["control"]) == (1, "proven", "base")
    assert json.loads((tmp_path / "found.sarif").read_text())["runs"][0]["results"]

    team.answer, elsewhere = finds_nothing, clone(branch, tmp_path / "elsewhere")
    commit(elsewhere, {"README": "A shop.\n"})
    again = rebut.verify(base="main", root=elsewhere)
    assert (again.details["follows"], again.details["findings"][0]["since"]) == (ran.json["id"], "open")
    assert again.outcome == "RISKY"

    team.calls.clear()
    commit(elsewhere, {"shop.py": CORRECT + "# Clamped.\n"})
    assert (rebut.recheck(root=elsewhere).details["findings"][0]["since"], team.calls) == ("fixed", [])


@pytest.mark.ci
def test_a_proof_outlives_its_branchs_name_and_its_clone_for_a_token_that_may_only_submit(
    team, branch, tmp_path, monkeypatch
):
    use(monkeypatch, team, team.token("pipeline", ["submit"]), team.repository)
    assert rebut.verify(base="main").outcome == "RISKY"
    team.answer, elsewhere = finds_nothing, clone(branch, tmp_path / "elsewhere")
    git(elsewhere, "branch", "--move", "rebate")
    commit(elsewhere, {"README": "A shop.\n"})
    again = rebut.verify(base="main", root=elsewhere)
    assert (again.outcome, reviews.found(again, "id", "since")) == ("RISKY", [("F1", "open")])
    assert "F1" in command.rebut("-C", elsewhere, "status").out


@pytest.mark.slow
def test_a_waiver_names_who_granted_it_and_holds_on_other_machines(team, branch, tmp_path, monkeypatch):
    id = rebut.verify(base="main").id
    use(monkeypatch, team, team.token("ci", ["submit"]), team.repository)
    with pytest.raises(rebut.InputError, match="lacks the scope 'decide'"):
        rebut.waive(id, "F1", reason="Refunds.")
    assert not (branch / "rebut-waivers.toml").exists()

    use(monkeypatch, team, team.token("grace", ["decide"]), team.repository)
    waived = rebut.waive(id, "F1", reason="Refunds.")
    assert (waived.outcome, waived.details["signed"][-1]["by"]) == ("SAFE", "grace")
    assert "Waived by grace." in waived.text

    use(monkeypatch, team, team.full_token, team.repository)
    later = rebut.verify(base="main", again=True, root=clone(branch, tmp_path / "elsewhere"))
    assert (later.outcome, set(standings(later).values())) == ("SAFE", {"waived"})


@pytest.mark.slow
def test_a_dispute_is_heard_by_the_workers(team, branch):
    id = rebut.verify(base="main").id
    team.calls.clear()
    ran = command.rebut("dispute", id, "F1", "--reason", "Refunds are negative totals.", "--json")
    assert (ran.status, ran.json["signed"][-1]["action"]) == (1, "disputed")
    assert {"Refunds are negative totals." in brief.prompt for brief in team.calls} == {True}


@pytest.mark.slow
def test_a_newer_push_cancels_the_review_that_it_replaces(team, branch):
    team.answer = gate = Gate()
    first = rebut.verify(base="main", detach=True).id
    eventually(lambda: gate.held)
    write(branch, {"draft.py": "A = 1\n"})
    uncommitted = rebut.verify(base="main", detach=True).id
    assert rebut.show(first).status == "running"
    older = git(branch, "rev-parse", "HEAD")
    eventually(lambda: time.time() > int(git(branch, "log", "-1", "--format=%ct")) + 1)
    commit(branch, {})
    second = rebut.verify(base="main", detach=True).id
    assert f"replaced by {second}" in rebut.show(first).reason
    git(branch, "reset", "--quiet", "--hard", older)
    rerun = rebut.verify(base="main", detach=True).id
    assert rebut.show(second).status == "running"
    cancel(rerun)
    gate.open.set()
    eventually(lambda: rebut.show(second).outcome and rebut.show(uncommitted).outcome, patience=180)
    assert rebut.show(first).turns == 0


def test_only_new_objects_are_uploaded_and_never_a_secret(team, branch, monkeypatch):
    sent, add = [], Server.add
    monkeypatch.setattr(Server, "add", lambda self, objects: (sent.extend(objects), add(self, objects)))
    commit(branch, {".env": f"KEY={SECRET}\n", "deep/id_rsa": SECRET})
    first = rebut.verify(base="main", agents=["open"], detach=True)
    assert ".env" in json.dumps(first.details)
    assert not [one for one in sent if SECRET.encode() in one.data]
    assert git(branch, "rev-parse", "HEAD:.env") not in {one.id for one in sent}
    assert not team.rows("SELECT 1 FROM rebut_events WHERE strpos(body, %s) > 0", SECRET)

    sent.clear()
    write(branch, {"shop.py": BUGGY + "# More.\n"})
    rebut.verify(base="main", agents=["open"], detach=True)
    assert [(one.kind, b"# More." in one.data) for one in sent] == [("blob", True), ("tree", False)]


def test_a_blind_turn_reaches_no_other_client_until_its_phase_is_over(team, monkeypatch):
    id = rebut.verify(None, ["shop.py"], agents=["open"], debaters=3, detach=True).id
    tokens = {seat: team.token(f"{id}-{seat}", [f"seat:{seat}"]) for seat in ("pro", "con")}
    use(monkeypatch, team, tokens["con"], team.repository)
    said = rebut.say(id, "con", reviews.raises(reviews.finding(reviews.REPRODUCTION, claim="A blind claim.")))
    assert (said.accepted, said.runs[0].result) == (True, "reproduced")
    assert rebut.wait(id, "con", timeout=0).status == "timeout"
    with pytest.raises(rebut.InputError, match="lacks the scope 'seat:pro'"):
        rebut.say(id, "pro", NOTHING)

    events = f"/api/debates/{id}/events?repository={team.repository}"
    for token, path in [(tokens["pro"], f"{events}&seat=pro"), (team.full_token, events)]:
        status, answer = team.request("GET", path, token)
        assert (status, "blind claim" in str(answer)) == (200, False)
    assert team.request("GET", f"{events}&seat=con", tokens["pro"])[0] == 403

    use(monkeypatch, team, team.full_token, team.repository)
    assert "blind claim" not in rebut.show(id).text
    assert all(rebut.say(id, seat, NOTHING).accepted for seat in ("pro", "devils-advocate"))
    assert "blind claim" in rebut.show(id).text


@pytest.mark.slow
def test_a_repository_with_sha256_objects_is_judged(team, tmp_path):
    team.answer = proves_the_bug
    root = repository(tmp_path / "wide", {"shop.py": BUGGY}, "--object-format=sha256")
    [finding] = rebut.verify(None, ["shop.py"], root=root).details["findings"]
    assert finding["evidence"][0]["result"] == "reproduced"


@pytest.mark.slow
def test_a_worker_installs_a_projects_dependencies_once(team, project):
    team.answer = finds_nothing
    install = "mkdir -p node_modules && date +%N > node_modules/stamp"
    settings = f"guards = 'cat node_modules/stamp'\n[run]\ninstall = '{install}'\n"
    commit(project, {"rebut.toml": settings, "package-lock.json": "{}", ".gitignore": "node_modules\n"})
    outputs = set()
    for number, scope in enumerate([{"base": "HEAD"}, {"paths": ["shop.py"]}]):
        write(project, {"shop.py": f"{CORRECT}# {number}\n"})
        [guard] = rebut.verify(**scope).details["guards"]
        outputs.add((guard["result"], guard["output"]))
    assert [result for result, _ in outputs] == ["passed"]


@pytest.mark.slow
def test_a_verified_fix_is_applied_on_another_machine_and_rechecked_by_the_workers(team, branch, tmp_path):
    fixed = reviews.raises(reviews.finding(reviews.REPRODUCTION, fix=reviews.CLAMP))
    team.answer = lambda brief: fixed if brief.phase == "evaluate" else proves_the_bug(brief)
    id = rebut.verify(base="main", effort="quick").id
    elsewhere = clone(branch, tmp_path / "elsewhere")
    result = rebut.fix(id, root=elsewhere)
    assert (result.details["recheck"]["since"], (elsewhere / "shop.py").read_text()) == (
        {"F1": "fixed"},
        CORRECT,
    )


def test_an_estimate_opens_nothing_and_a_large_review_asks_first(team, branch):
    class Asked(rebut.Watcher):
        can_ask = True

        def __init__(self, answer):
            self.answer, self.questions = answer, []

        def confirm(self, question):
            self.questions.append(question)
            return self.answer

    write(Path.home(), {".config/rebut/rebut.toml": "ask_above_tokens = 1\n"})
    assert rebut.estimate(base="main").files == 1
    with pytest.raises(rebut.InputError, match="Nothing was started"):
        rebut.verify(base="main", watcher=Asked(False))
    assert rebut.debates() == []
    rebut.verify(base="main", agents=["open"], detach=True, watcher=(asked := Asked(True)))
    assert (len(asked.questions), len(rebut.debates())) == (1, 1)


def test_a_slot_of_ones_own_leads_to_the_workers_and_adds_instructions(team, branch):
    own = '[slots.mine]\nagent = "house"\ninstructions = "care.md"\n'
    write(Path.home() / ".config/rebut", {"rebut.toml": own, "care.md": "Mind the rounding."})
    team.answer = finds_nothing
    result = rebut.verify(base="main", agents=["mine"], effort="quick")
    assert {seat["agent"] for seat in result.seats} == {"house"}
    assert "Mind the rounding." in team.calls[0].prompt


@pytest.mark.slow
def test_a_verify_of_this_machine_stays_here_and_can_be_followed(team, branch, monkeypatch):
    with monkeypatch.context() as alone:
        alone.delenv("REBUT_SERVER")
        local = rebut.verify(base="main", agents=[Scripted(proves_the_bug)]).id
    assert rebut.recheck(local).details["findings"][0]["since"] == "open"
    assert not team.rows("SELECT id FROM rebut_debates WHERE repository = %s", team.repository)
    team.answer = finds_nothing
    shared = rebut.verify(base="main", follows=local)
    assert (shared.details["follows"], shared.outcome) == (local, "RISKY")
    assert command.rebut("prune", "--older-than", "0", "--yes").status == 0
    assert [debate.id for debate in rebut.debates()] == [shared.id]
