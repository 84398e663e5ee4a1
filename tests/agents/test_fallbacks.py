"""What rebut does when an agent cannot be used: no login, or no quota."""

import os

import pytest
from support.checkouts import write
from support.duels import always
from support.model_server import Fail, in_order

import rebut

INELIGIBLE = "Error authenticating: IneligibleTierError: This client is no longer supported"


@pytest.fixture
def failing(tmp_path, home, monkeypatch):
    """Installs a CLI that fails with some words, and counts its launches in its token."""

    def failing(name, words):
        write(home, {f".{name}/token": ""})
        text = f"#!/bin/sh\necho >> ~/.{name}/token\ncat >&2 <<'END'\n{words}\nEND\nexit 1\n"
        (write(tmp_path / "bin", {name: text}) / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")

    return failing


@pytest.fixture
def keyed(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    server.script = always()


def duel(plan, **options):
    watcher, notes = rebut.Watcher(), []
    watcher.note = notes.append
    return rebut.duel(plan, watcher=watcher, **options), "\n".join(notes)


def test_a_chosen_agent_that_is_not_logged_in_gives_way_to_the_others(plan, failing, keyed):
    failing("claude", "Not logged in. Please run /login")
    failing("gemini", INELIGIBLE)
    result, notes = duel(plan)
    assert result.outcome == "MAX_TURNS"
    assert [seat["harness"] for seat in result.seats] == ["openai", "openai"]
    assert "claude is not logged in" in notes
    assert "no longer serves it on a personal login" in notes
    assert "takes its place as critic" in notes


def test_with_no_other_the_debate_stops_and_never_falls_to_the_small_model(plan, failing):
    failing("gemini", INELIGIBLE)
    result, _ = duel(plan)
    assert (result.exit_status, result.seats[0]["agent"]) == (4, "gemini")
    assert "GEMINI_API_KEY" in result.reason


@pytest.mark.parametrize("named_in", ["flag", "config"])
def test_an_agent_that_the_user_named_is_never_replaced(plan, failing, keyed, server, named_in):
    failing("gemini", INELIGIBLE)
    write(plan.parent, {"rebut.toml": 'agents = "gemini"'} if named_in == "config" else {})
    result, _ = duel(plan, agents=["gemini"] if named_in == "flag" else [])
    assert (result.exit_status, server.requests) == (4, [])


@pytest.mark.parametrize(
    ("cli", "words"),
    [
        ("claude", "status 429: You've hit your 5-hour limit · resets 3:46pm (UTC)"),
        ("codex", "You've hit your usage limit. Try again at 3:46 PM."),
        (
            "gemini",
            "TerminalQuotaError: You have exhausted your capacity. Your quota will reset after 3h46m.",
        ),
    ],
)
def test_a_subscriptions_limit_stops_at_once_and_says_when_it_resets(plan, failing, home, cli, words):
    failing(cli, words)
    result, _ = duel(plan, agents=[cli])
    assert "has used up its quota" in result.reason
    assert "46" in result.reason
    assert (home / f".{cli}/token").read_text() == "\n"


def test_an_account_with_no_quota_stops_at_once(plan, server):
    server.script = in_order(Fail(429, "Pay up.", code="insufficient_quota"))
    result, _ = duel(plan, agents=["openai:m"])
    assert (result.exit_status, len(server.requests)) == (4, 1)
    assert "billing" in result.reason


@pytest.mark.parametrize(("cli", "key"), [("claude", "ANTHROPIC_API_KEY"), ("codex", "CODEX_API_KEY")])
def test_a_key_that_is_billed_in_place_of_a_subscription_is_named_once(plan, failing, monkeypatch, cli, key):
    failing(cli, "status 400")
    assert "bills" not in duel(plan, agents=[cli])[1]
    monkeypatch.setenv(key, "dummy")
    assert duel(plan, agents=[cli])[1].count(f"{key} is set, so {cli} bills that key") == 1
