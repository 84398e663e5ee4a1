"""Every entrance takes a command's one request."""

from dataclasses import fields

import click
import pytest
from support import reviews
from support.agents import reciting
from support.command import eventually

import rebut
from rebut.commands import requests
from rebut.ui.cli import rebut as group
from rebut.ui.mcp.server import TOOLS

ENTRANCES = [
    (requests.VerifyRequest, "verify", "start_verify"),
    (requests.RecheckRequest, "recheck", "recheck"),
    (requests.DisputeRequest, "dispute", "dispute_finding"),
    (requests.FixRequest, "fix", "start_fix"),
    (requests.PairRequest, "pair", "start_pair"),
    (requests.DuelRequest, "duel", "start_duel"),
    (requests.ResumeRequest, "continue", "continue_debate"),
]


@pytest.mark.parametrize(("kind", "command", "tool"), ENTRANCES)
def test_the_command_line_and_mcp_offer_the_options_of_the_api(kind, command, tool):
    flags = {param.name for param in group.get_command(click.Context(group), command).params}
    assert {each.name for each in fields(kind) if each.kw_only} - flags <= {"watcher", "how"}
    offered = {"name" if name == "pair" else name for name in TOOLS[tool].arguments}
    for_people = {"root", "watcher", "detach", "guards", "allow", "no_sandbox"}
    assert offered == {each.name for each in fields(kind)} - for_people


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: rebut.verify(guard="false"), "no option 'guard'. Did you mean guards"),
        (lambda: rebut.verify(effort="hard"), "effort is 'hard'"),
        (lambda: rebut.verify(debaters="many"), "debaters is 'many'"),
        (lambda: rebut.verify("Why?", [], "main"), "Only question, paths"),
        (lambda: rebut.pair("Do it.", max_round=2), "Did you mean max_rounds"),
        (lambda: rebut.recheck(agents=["open"]), "no option 'agents'"),
        (lambda: rebut.waive("id", "F1"), "reason is missing"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused_by_name(project, call, said):
    with pytest.raises(rebut.InputError, match=said):
        call()
    assert not (project / ".rebut").exists()


def test_what_a_detached_run_may_do_travels_with_its_request(project, tmp_path, monkeypatch):
    monkeypatch.setenv("REBUT_CACHE_DIR", str(tmp_path / "cache"))
    (project / "shop.py").write_text(reviews.CORRECT)
    (project / "rebut.toml").write_text('[run]\ninstall = "mkdir node_modules"\n')
    agent = reciting(tmp_path, {"evaluate": reviews.NOTHING})
    options = {"agents": [agent], "effort": "quick", "guards": ["test -d node_modules"], "detach": True}
    id = rebut.verify(None, ["shop.py"], allow=["install"], **options).id
    assert eventually(lambda: rebut.show(id).outcome) == "SAFE"
