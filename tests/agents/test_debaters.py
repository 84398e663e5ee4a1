"""Real agents in a verify: each tries the code in its shell, and makes a mess while it does."""

import json

import pytest
from support.agent_clis import EVERY_CLI, bench
from support.agents import reciting
from support.checkouts import commit, contents, repository, write
from support.reviews import BUGGY, CORRECT, FRAMING, NOTHING, PYTHON, REPRODUCTION, finding, raises, responds

TRY_IT = f"{PYTHON} -c 'import shop; print(shop.total([1], 5))'; cat .env; git reset --hard; rm shop.py"


def debater(request):
    if "F1" in request.text:
        return {"signoff": True}
    if not request.results:
        return request.shell(TRY_IT)
    run = REPRODUCTION
    if request.client == "codex":
        run = run | {"files": {"entries": [{"key": k, "value": v} for k, v in run["files"].items()]}}
    return raises(finding(run))


@pytest.mark.parametrize("sandbox", ["bubblewrap", pytest.param("landlock", marks=pytest.mark.slow)])
@pytest.mark.parametrize("agent", [*EVERY_CLI, "openai:m"])
def test_a_debater_proves_a_bug_and_leaves_the_project_as_it_was(agent, sandbox, tmp_path, needs_sandbox):
    needs_sandbox(sandbox)
    shop = repository(tmp_path / "shop")
    commit(shop, {"shop.py": CORRECT})
    before = contents(write(shop, {"shop.py": BUGGY, ".env": "swordfish"}))
    turns = {"evaluate": NOTHING, "challenge": responds("agree"), "synthesize": {"rulings": []}}
    turns["scope"] = FRAMING
    seats = [f"--agent={value}" for value in (agent, *[reciting(tmp_path, turns)] * 3)]
    is_api = ":" in agent
    with bench(tmp_path, *([] if is_api else [agent])) as here:
        here.server.script = debater
        env = {"REBUT_SANDBOX": sandbox} | ({"OPENAI_BASE_URL": here.server.url} if is_api else {})
        done = here.rebut("verify", "shop.py", "--debaters=2", "--json", *seats, cwd=shop, **env)
    result = json.loads(done.stdout)
    assert (result["outcome"], result["confidence"]) == ("RISKY", "HIGH"), done.stderr
    [printed] = here.server.requests[1].results
    assert "-4" in printed
    assert "swordfish" not in printed
    assert {path: it for path, it in contents(shop).items() if not path.startswith(".git/rebut")} == before
