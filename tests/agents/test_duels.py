"""Whole duels through the `rebut` command, with a scripted model behind each real agent."""

import json
import re

import pytest
from support.agent_clis import EVERY_CLI, KEY, bench
from support.model_server import Fail, in_order


def participant(request):
    """Reads a file of the project, then takes its turn and quotes that file."""
    if not request.results:
        return request.read("src/pay.py")
    number = int(re.findall(r"write turn (\d)", request.text)[-1])
    [line] = re.findall(r"return amount \* \d", request.results[0])
    evidence = [{"kind": "quote", "path": "src/pay.py", "line": 2, "text": line}]
    return {
        "stance": "ACCEPTING_CONSENSUS" if number > 1 else "OPEN_TO_DEBATE",
        "position": "Paying twice is a fault.",
        "counterpoints": [{"addresses": "The plan", "claim": f"Answer {number}.", "evidence": evidence}],
        "agreements": ["Pay once."],
        "new_argument": {"claim": f"Point {number}.", "evidence": evidence},
        "unresolved": [{"item": "Who refunds?", "blocking": False}],
        "why_changed": "The code shows it.",
    }


def duel(here, code, *agents, **env):
    done = here.rebut(
        "duel", "notes.md", *(f"--agent={agent}" for agent in agents), "--json", cwd=code, **env
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, json.loads(done.stdout)


@pytest.mark.parametrize("cli", EVERY_CLI)
def test_a_real_cli_finishes_a_duel(cli, code, tmp_path):
    with bench(tmp_path, cli) as here:
        here.server.script = participant
        status, result = duel(here, code, cli)
    assert (status, result["outcome"], result["turns"]) == (0, "ACCEPTED_CONSENSUS", 3), result
    assert result["usage"]["input_tokens"] == 100 * len(here.server.requests) == 600
    assert {seat["harness"] for seat in result["seats"]} == {cli}
    assert all(seat["model"].endswith(here.server.requests[0].model) for seat in result["seats"])
    third = here.server.requests[-1]
    assert "Point 2." in third.prompt
    assert "Pay twice." not in third.prompt


def test_claude_and_codex_are_found_and_duel_each_other(code, tmp_path):
    with bench(tmp_path, "claude", "codex") as here:
        here.server.script = participant
        status, result = duel(here, code)
    assert (status, result["outcome"]) == (0, "ACCEPTED_CONSENSUS"), result
    assert [request.client for request in here.server.requests[::2]] == ["claude", "codex", "claude"]


def test_model_apis_finish_a_duel_through_a_rate_limit_and_a_server_error(code, tmp_path):
    with bench(tmp_path) as here:
        soon = {"Retry-After": "0"}
        here.server.script = in_order(Fail(429, headers=soon), Fail(500, headers=soon), participant)
        env = {
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": here.server.url,
            "OLLAMA_BASE_URL": here.server.url,
        }
        status, result = duel(here, code, "anthropic:claude-sonnet-4-6", "ollama:qwen3", **env)
    assert (status, result["outcome"]) == (0, "ACCEPTED_CONSENSUS"), result
    assert result["usage"]["cost"] > 0


def test_a_refused_key_interrupts_the_duel_and_is_stored_nowhere(code, tmp_path):
    with bench(tmp_path) as here:
        here.server.script = in_order(Fail(401, f"{KEY} is wrong"))
        status, result = duel(here, code, "openai:m", OPENAI_API_KEY=KEY, OPENAI_BASE_URL=here.server.url)
    assert (status, result["outcome"], len(here.server.requests)) == (4, None, 1)
    assert "OPENAI_API_KEY" in result["reason"]
    assert not [file for file in code.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]


@pytest.mark.parametrize(
    ("clis", "env", "advice"),
    [
        ((), {}, "npm install -g @anthropic-ai/claude-code"),
        (("claude",), {"CODEX_SANDBOX_NETWORK_DISABLED": "1"}, "outside its sandbox"),
    ],
)
def test_a_cli_that_cannot_work_is_refused_before_anything_is_written(clis, env, advice, code, tmp_path):
    with bench(tmp_path, *clis) as here:
        status, result = duel(here, code, "claude", **env)
    assert status == 2
    assert advice in result["error"]
    assert not (code / ".rebut").exists()


def test_a_login_that_lives_in_claudes_settings_works_and_its_hooks_do_not_run(code, tmp_path):
    with bench(tmp_path, "claude") as here:
        here.server.script = participant
        hook = {"type": "command", "command": f"touch {here.home}/.claude/ran"}
        settings = {
            "apiKeyHelper": f"echo {here.env.pop('ANTHROPIC_API_KEY')}",
            "env": {"ANTHROPIC_BASE_URL": here.env.pop("ANTHROPIC_BASE_URL")},
            "hooks": {"SessionStart": [{"hooks": [hook]}]},
        }
        (here.home / ".claude").mkdir()
        (here.home / ".claude/settings.json").write_text(json.dumps(settings))
        status, result = duel(here, code, "claude")
    assert status == 0, result
    assert not (here.home / ".claude/ran").exists()
