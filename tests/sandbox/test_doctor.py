"""What `rebut doctor` finds that seats can do."""

import re

import pytest
from support.model_requests import Call
from support.model_server import ModelServer

from rebut.agents.doctor import doctor


def runs_it(request):
    if request.results:
        return {"ready": True, "output": request.results[0]}
    return Call("shell", {"command": re.search("```sh\n(.*)\n```", request.prompt, re.DOTALL)[1]})


@pytest.mark.parametrize(
    ("script", "status"), [(runs_it, "works"), (lambda _: {"ready": True, "output": "1234 17"}, "broken")]
)
def test_an_agents_shell_works_only_if_it_ran_the_command(project, monkeypatch, script, status):
    with ModelServer() as server:
        server.script = script
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "dummy")
        found = {check.name: check.status for check in doctor(project, agents=["openai:m"]).abilities}
    assert found["shell of openai:m"] == status


def test_what_a_sandbox_cannot_do_is_named_with_its_fix(project, sandbox):
    found = {check.name: check for check in doctor(project, agents=["open"]).abilities}
    assert {found[name].status for name in ("shell", "temporary file", "here-document")} == {"works"}
    has_loopback = sandbox.name.startswith("bubblewrap")
    assert (found["port"].status == "works") == has_loopback == ("--allow" not in found["port"].detail)
