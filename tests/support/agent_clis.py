"""The real agent CLIs, on a machine of their own: a scratch home, dummy keys, and only a scripted model.

    def test_something(tmp_path):
        with bench(tmp_path, "claude", "codex") as here:
            here.server.script = lambda request: ...
            done = here.rebut("duel", "plan.md", "--agent", "claude", cwd=project)

Install them with `npm install --no-save --prefix .ci/agents`. Those on the machine's own PATH are never used.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.loopback import can_isolate, loopback_only
from support.model_server import ModelServer

from rebut.agents.cli import NAMES

PINNED = Path(__file__).parents[2] / ".ci/agents/node_modules/.bin"
KEY = "dummy-key-0123456789"
EVERY_CLI = [
    "claude",
    "codex",
    pytest.param("gemini", marks=pytest.mark.slow),
    pytest.param("opencode", marks=pytest.mark.slow),
]


@dataclass
class Bench:
    server: ModelServer
    home: Path
    env: dict
    enter: tuple
    """Put this before a command to run it where only the server can be reached."""

    def run(self, *argv, cwd, stdin="", **env):
        return subprocess.run(
            [*self.enter, *map(str, argv)],
            cwd=cwd,
            env=self.env | env,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=300,
        )

    def rebut(self, *arguments, **options):
        return self.run(sys.executable, "-m", "rebut", *arguments, **options)


@contextmanager
def bench(folder, *clis):
    """Only the CLIs that are named are installed and logged in."""
    if clis and not shutil.which("node"):
        pytest.skip("The agent CLIs need node, which is not installed.")
    if any(not (PINNED / cli).exists() for cli in clis):
        pytest.skip("The agent CLIs are not installed: run `npm install --no-save --prefix .ci/agents`.")
    if not can_isolate():
        pytest.skip("There is no network namespace here to hold the agent CLIs.")
    home = folder / "bench-home"
    home.mkdir()
    with loopback_only() as loopback, ModelServer(listener=loopback.listener) as server:
        programs = [Path(sys.executable).parent, _programs(folder / "bench-bin", clis)]
        env = {"PATH": os.pathsep.join(map(str, programs)), "HOME": str(home), "LANG": "C.UTF-8"}
        for cli in clis:
            env |= _LOGINS[cli](home, server.url)
        yield Bench(server, home, env, loopback.enter)


def _programs(folder, clis):
    """The system's programs, with the pinned CLIs in place of any that it has."""
    links = {file.name: file for place in ("/bin", "/usr/bin") for file in Path(place).iterdir()}
    links = {name: file for name, file in links.items() if name not in (*NAMES, *_LOGINS)}
    links |= {name: Path(found) for name in ("node", "bwrap", "git") if (found := shutil.which(name))}
    folder.mkdir()
    for name, file in (links | {cli: (PINNED / cli).resolve() for cli in clis}).items():
        (folder / name).symlink_to(file)
    return folder


def _write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def _claude(home, url):
    return {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
    }


def _codex(home, url):
    config = f"""\
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
    _write(home / ".codex/config.toml", config)
    return {"SCRIPTED_KEY": KEY}


def _gemini(home, url):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "maxAttempts": 1},
        "model": {"name": "gemini-3.8-flash"},
    }
    _write(home / ".gemini/settings.json", json.dumps(settings))
    return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY}


def _opencode(home, url):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": KEY},
        "models": {"model": {"variants": {"minimal": {"reasoningEffort": "minimal"}}}},
    }
    config = {"model": "scripted/model", "autoupdate": False, "provider": {"scripted": provider}}
    _write(home / ".config/opencode/opencode.json", json.dumps(config))
    return {"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"}


def _qwen(home, url):
    settings = {
        "security": {"auth": {"selectedType": "openai"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
        # Each of these makes model calls of its own after a turn.
        "memory": {"enableManagedAutoMemory": False},
        "ui": {"enableFollowupSuggestions": False},
    }
    _write(home / ".qwen/settings.json", json.dumps(settings))
    return {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": KEY, "OPENAI_MODEL": "scripted"}


_LOGINS = {"qwen": _qwen, "claude": _claude, "codex": _codex, "gemini": _gemini, "opencode": _opencode}
