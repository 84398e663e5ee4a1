"""`continue`, `verdict` and `delete`."""

import json
import shutil

import pytest
from support.agents import Scripted, program
from support.checkouts import git, write
from support.command import eventually, rebut, start
from support.pairs import (
    ACCEPT,
    BUILD,
    DONE,
    FIX,
    REJECT,
    debate,
    ending,
    folder_of,
    foreign,
    go_on,
    meta_of,
    provided,
    says,
)
from support.reviews import BUGGY, CORRECT

import rebut as api
from rebut import AgentError, InputError, Watcher

DOWN = AgentError("It is down.")
ABANDONED = {"decision": "reject", "decided_by": "human", "reasoning": "Debate abandoned by user"}


class Listener(Watcher):
    def __init__(self):
        self.notes = []

    def note(self, text):
        self.notes.append(text)


@pytest.fixture
def interrupted(shop):
    """In round 2, with the adversarial turn missing."""
    return debate([BUILD], [REJECT, DOWN]).id


@pytest.fixture
def escalated(shop):
    return debate([BUILD], [provided("Clamp it.")], max_rounds=1).id


def round_files(project, id, folder="rounds"):
    return sorted(path.name for path in (folder_of(project, id) / folder).iterdir())


def test_resuming_asks_for_the_missing_turn_with_a_full_brief_and_the_note(interrupted):
    builder, adversary = Scripted(DONE), Scripted(ACCEPT)
    assert go_on(interrupted, "resume", builder, adversary, note="Mind the cents.").outcome == "consensus"
    [brief] = adversary.briefs
    assert (builder.briefs, brief.round) == ([], 2)
    assert all(text in brief.prompt for text in ("Mind the cents.", "take a discount", "F1 (major)"))


def test_code_that_has_moved_is_named_and_guarded_again(shop):
    write(shop, {"shop.py": CORRECT})
    stopped = debate([DONE], [DOWN], guards=["grep -q max shop.py"], max_rounds=1)
    write(shop, {"shop.py": BUGGY})
    result = go_on(stopped, "resume", [DONE], [ACCEPT, says("REJECT")], watcher=(listener := Listener()))
    assert listener.notes == ["Changed since it last saved your files: shop.py."]
    assert result.outcome == "escalated"


def test_a_debate_is_not_continued_on_another_branch(shop, interrupted):
    git(shop, "switch", "--quiet", "--create", "other")
    with pytest.raises(InputError, match="belongs to the branch main, and you are on the branch other"):
        go_on(interrupted, "resume", [DONE], [ACCEPT])


def test_a_restart_empties_the_rounds_and_keeps_the_old_ones(shop, interrupted):
    old = round_files(shop, interrupted)
    go_on(interrupted, "restart", builder := Scripted(DOWN), [ACCEPT])
    assert (round_files(shop, interrupted), meta_of(shop, interrupted)["rounds"]) == ([], 0)
    assert round_files(shop, interrupted, "restarts/1") == old
    assert (builder.briefs[0].round, "F1" in builder.briefs[0].prompt) == (1, False)
    assert go_on(interrupted, "resume", [FIX], [ACCEPT]).details["rounds"] == 1


def test_abandoning_is_a_persons_rejection(shop, interrupted):
    for id in (interrupted, foreign(shop)):
        assert rebut("continue", id, "--abandon").status == 1
        assert (meta_of(shop, id)["status"], meta_of(shop, id)["verdict"]) == ("resolved", ABANDONED)


def test_another_round_raises_the_limit_and_carries_the_conditions(shop, escalated):
    assert api.show(escalated).text.endswith("Open conditions:\n  - Clamp it.")
    result = go_on(escalated, "another-round", builder := Scripted(FIX), [provided(met=[1])])
    assert (result.outcome, meta_of(shop, escalated)["max_rounds"]) == ("consensus", 2)
    assert "1. Clamp it." in builder.briefs[0].task


@pytest.mark.parametrize(("decision", "status"), [("accept", 0), ("modify", 3), ("reject", 1)])
def test_a_verdict_settles_an_escalated_debate_and_keeps_unknown_fields(shop, escalated, decision, status):
    unknown = {"milestone": {"status": "open"}, "issue": 7}
    write(folder_of(shop, escalated), {"meta.json": json.dumps(unknown | meta_of(shop, escalated))})
    for id in (escalated, foreign(shop, status="escalated", **unknown)):
        assert ending(api.verdict(id, decision, reason="So.", require=["Test."])) == (
            "resolved",
            decision,
            status,
        )
        given = {"decision": decision, "decided_by": "human", "reasoning": "So."}
        assert (unknown | {"verdict": given}).items() <= meta_of(shop, id).items()
        filed = json.loads((folder_of(shop, id) / "verdict.json").read_text())
        assert filed == given | {"required_changes": ["Test."], "timestamp": meta_of(shop, id)["resolved"]}
        lines = (folder_of(shop, id) / "meta.json").read_text().splitlines()
        assert next(line for line in lines if '"status"' in line) == '  "status": "resolved",'


def test_what_does_not_fit_a_debates_status_is_refused_with_the_reason(shop, interrupted, escalated):
    ended = foreign(shop, status="consensus", verdict="ACCEPT")
    for id, how, message in (
        (ended, "resume", r"ended as consensus \(ACCEPT\)"),
        (ended, "abandon", "nothing to continue"),
        (escalated, "resume", "--another-round"),
        (interrupted, "another-round", "--resume, --restart or --abandon"),
    ):
        with pytest.raises(InputError, match=message):
            go_on(id, how)
    for id in (ended, interrupted):
        with pytest.raises(InputError, match="Only an escalated debate"):
            api.verdict(id, "accept", reason="So.")


@pytest.mark.parametrize(
    ("words", "flag"),
    [
        (["continue", "api"], "1 of 3 rounds done. Say how to continue it: --resume"),
        (["continue", "api", "--resume", "--restart"], "exclude each other"),
        (["verdict", "api", "accept"], "--reason"),
        (["delete", "api"], "--yes"),
        (["show"], "ID is missing"),
        (["show", "api", "--diff"], "no edits of it were saved"),
    ],
)
def test_off_a_terminal_a_missing_choice_is_an_error_that_names_the_flag(project, words, flag):
    foreign(project)
    ran = rebut(*words)
    assert (ran.status, flag in ran.err) == (2, True), ran.err


def test_two_continues_at_once_run_one_debate(shop, tmp_path):
    id, gate = foreign(shop, verdicts=[None]), tmp_path / "gate"
    gate.mkdir()
    source = f"import os, time\nwhile not os.listdir(sys.argv[1]): time.sleep(0.02)\nanswer({ACCEPT!r})"
    both = [start("continue", id, "--resume", "--agent", f"{program(tmp_path, source)} {gate}") for _ in "ab"]
    try:
        [loser] = eventually(lambda: [one for one in both if one.poll() is not None])
        assert "already running" in loser.stderr.read()
        with pytest.raises(InputError, match="is running"):
            api.delete(id)
    finally:
        (gate / "open").touch()
        for one in both:
            one.communicate()
    assert (sorted(one.returncode for one in both), api.show(id).turns) == ([0, 2], 1)


def test_a_continue_that_another_overtakes_grants_no_second_round(escalated):
    def claim_late(launcher, id):
        monkeypatch.undo()
        go_on(escalated, "another-round", [DONE], [REJECT])
        launcher.claim(id)

    monkeypatch = pytest.MonkeyPatch()
    monkeypatch.setattr("rebut.commands.launcher.Launcher.claim", claim_late)
    with pytest.raises(InputError, match="has just continued"):
        api.resume(escalated, how="another-round", agents=[Scripted(DONE)])
    assert api.show(escalated).details["max_rounds"] == 2


@pytest.mark.parametrize(
    ("verdicts", "fields", "how", "asked"),
    [
        (["**REJECT**: it crashes.", None], {}, "resume", [("adversarial", 2)]),
        (["**REJECT**: it crashes."], {}, "resume", [("generative", 2), ("adversarial", 2)]),
        (
            ["it crashes."] * 3,
            {"status": "escalated"},
            "another-round",
            [("generative", 4), ("adversarial", 4)],
        ),
    ],
)
def test_another_tools_debate_goes_on_where_it_stopped(shop, verdicts, fields, how, asked):
    id = foreign(shop, verdicts=verdicts, milestone=4, conditions=["Log it."], **fields)
    agent = Scripted(lambda brief: DONE if brief.seat == "generative" else ACCEPT)
    assert go_on(id, how, agent).outcome == "consensus"

    assert [(brief.seat, brief.round) for brief in agent.briefs] == asked
    assert all(text in agent.briefs[0].prompt for text in ("Proposal 1.", "it crashes.", "1. Log it."))
    meta = meta_of(shop, id)
    assert (meta["milestone"], meta["started"], meta["pair"]) == (4, "2026-03-14T10:15:00+00:00", "api")
    assert len(round_files(shop, id)) == 2 * meta["rounds"] == 2 * asked[-1][1]
    assert (folder_of(shop, id) / "rounds/round-1-adversarial.md").read_text() == verdicts[0]


def test_restarting_another_tools_debate_keeps_its_rounds(shop):
    go_on(id := foreign(shop, verdicts=["Old."] * 2, meta="{"), "restart", [DOWN], [ACCEPT])
    assert (round_files(shop, id), len(round_files(shop, id, "restarts/1"))) == ([], 4)
    assert (folder_of(shop, id) / "meta.damaged.json").read_text() == "{"


def test_a_clone_without_the_log_continues_with_the_same_task_base_and_guards(shop):
    stopped = debate([BUILD], [DOWN], guards=["grep -q max shop.py"])
    git(shop, "commit", "--all", "--message", "Work so far")
    shutil.rmtree(shop / ".rebut")
    result = go_on(stopped, "resume", [FIX], adversary := Scripted(ACCEPT, says("REJECT"), ACCEPT))
    assert (result.outcome, result.details["rounds"]) == ("consensus", 2)
    assert all(text in adversary.briefs[0].prompt for text in ("take a discount", "-def total(prices):"))


def test_deleting_removes_the_whole_folder_and_leaves_the_edits(shop, escalated):
    write(folder_of(shop, escalated), {"notes.md": "Someone's notes."})
    assert rebut("delete", "default", "--yes", "--json").json == {"id": escalated, "deleted": True}
    assert (api.debates(), folder_of(shop, escalated).exists()) == ([], False)
    assert (shop / "shop.py").read_text() == BUGGY


def test_show_saves_a_page(escalated, tmp_path):
    assert rebut("show", escalated, "--html", tmp_path / "debate.html").status == 0
    assert "Clamp it." in (tmp_path / "debate.html").read_text()
