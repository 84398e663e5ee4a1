"""Logins that live in files keep working inside the sandbox. Every token here is made up."""

import json
import sys
from base64 import urlsafe_b64encode
from pathlib import Path

from support.agent_clis import KEY, bench
from support.briefs import brief
from support.checkouts import write
from support.model_server import in_order


def answers(here, cli, code, **env):
    here.server.script = in_order({"ready": True})
    done = here.rebut("doctor", f"--agent={cli}", cwd=code, **env)
    assert f"{cli}: works" in done.stdout, done.stdout
    return here.server.requests[-1].headers


def token(expires):
    claims = {"exp": expires, "https://api.openai.com/auth": {"chatgpt_account_id": "account"}}
    return "e30." + urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=") + ".dummy"


def test_claudes_subscription_login_is_used(code, tmp_path):
    login = {"accessToken": KEY, "refreshToken": "dummy", "expiresAt": 2**43, "scopes": ["user:inference"]}
    with bench(tmp_path, "claude") as here:
        del here.env["ANTHROPIC_API_KEY"]
        write(here.home, {".claude/.credentials.json": json.dumps({"claudeAiOauth": login})})
        assert answers(here, "claude", code)["authorization"] == f"Bearer {KEY}"


def test_a_login_that_lives_in_claudes_settings_works_and_its_hooks_do_not_run(code, tmp_path):
    with bench(tmp_path, "claude") as here:
        hook = {"type": "command", "command": f"touch {here.home}/.claude/ran"}
        settings = {
            "apiKeyHelper": f"echo {here.env.pop('ANTHROPIC_API_KEY')}",
            "env": {"ANTHROPIC_BASE_URL": here.env.pop("ANTHROPIC_BASE_URL")},
            "hooks": {"SessionStart": [{"hooks": [hook]}]},
        }
        write(here.home, {".claude/settings.json": json.dumps(settings)})
        assert answers(here, "claude", code)["x-api-key"] == KEY
        # With no sandbox, so that a hook could leave its mark.
        here.server.script = in_order({"said": "yes"})
        seat = (sys.executable, Path(__file__).with_name("seat.py"), "claude", "read")
        done = here.run(*seat, cwd=code, stdin=json.dumps([vars(brief())]), REBUT_SANDBOX="none")
    assert "answer" in json.loads(done.stdout)
    assert not (here.home / ".claude/ran").exists()


def test_codex_refreshes_an_expired_login_and_the_user_keeps_the_new_one(code, tmp_path):
    old = {"id_token": token(1), "access_token": token(1), "refresh_token": "old", "account_id": "account"}
    new = {"id_token": token(2**33), "access_token": token(2**33), "refresh_token": "new"}
    with bench(tmp_path, "codex") as here:
        config, login = here.home / ".codex/config.toml", here.home / ".codex/auth.json"
        text = config.read_text().replace('env_key = "SCRIPTED_KEY"', "requires_openai_auth = true")
        config.write_text(f'chatgpt_base_url = "{here.server.url}"\n{text}')
        login.write_text(json.dumps({"tokens": old, "last_refresh": "2020-01-01T00:00:00Z"}))
        here.server.pages["/token"] = new
        headers = answers(here, "codex", code, CODEX_REFRESH_TOKEN_URL_OVERRIDE=f"{here.server.url}/token")
    assert headers["authorization"] == f"Bearer {new['access_token']}"
    assert json.loads(login.read_text())["tokens"]["refresh_token"] == "new"
