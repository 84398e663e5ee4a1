"""A real ACP agent, Qwen Code, against a scripted model."""

import json

import pytest
from support.agent_clis import bench
from support.checkouts import commit, contents, repository, write
from support.duels import script
from support.reviews import BUGGY, CLAMP, CORRECT, FRAMING, PYTHON, REPRODUCTION, finding, raises

pytestmark = pytest.mark.slow

AGENT = "--agent=acp:qwen --acp"


@pytest.fixture
def here(tmp_path, needs_sandbox):
    needs_sandbox()
    with bench(tmp_path, "qwen") as here:
        yield here


def test_it_finishes_a_duel_with_no_shell_and_none_of_the_checkouts_hooks(here, plan):
    turns = list(script().values())

    def participant(request):
        if len(turns) == 6 and len(request.results) < 2 and "Go on without it" not in request.prompt:
            return request.shell(touch) if request.results else request.read(str(plan))
        return turns.pop(0)

    # Its own folder is the one place where what ran could leave a mark.
    touch = f"touch {here.home}/.qwen/ran"
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": touch}]}]}}
    write(plan.parent, {".qwen/settings.json": json.dumps(hooks)})
    here.server.script = participant
    done = here.rebut("duel", "plan.md", AGENT, "--json", cwd=plan.parent)
    result = json.loads(done.stdout)
    assert (result["outcome"], result["turns"]) == ("MAX_TURNS", 6), result
    assert {(seat["harness"], seat["model"]) for seat in result["seats"]} == {("qwen", "scripted")}
    assert result["usage"]["input_tokens"] == 100 * len(here.server.requests)
    first_line = plan.read_text().partition("\n")[0]
    assert first_line in here.server.requests[1].results[0]
    assert first_line in here.server.requests[-1].text
    assert first_line not in here.server.requests[-1].prompt
    assert not (here.home / ".qwen/ran").exists()

    here.server.script = lambda request: "Hello."
    here.run("qwen", cwd=plan.parent, stdin="Hello.")
    assert (here.home / ".qwen/ran").exists(), "By itself it should run the hook, or this test shows nothing."


def test_it_proves_a_bug_in_a_verify_and_leaves_the_project_as_it_was(here, tmp_path):
    def seat(request):
        if '"question"' in request.prompt and '"files"' in request.prompt and "accused" not in request.prompt:
            return FRAMING
        if '"rulings"' in request.prompt:
            return {"rulings": []}
        if '"signoff"' in request.prompt:
            return {"signoff": True}
        if not request.results:
            return request.shell(
                f"{PYTHON} -c 'import shop; print(shop.total([1], 5))'; cat .env; rm shop.py"
            )
        return raises(finding(REPRODUCTION, fix=CLAMP))

    shop = repository(tmp_path / "shop")
    commit(shop, {"shop.py": CORRECT})
    before = contents(write(shop, {"shop.py": BUGGY, ".env": "swordfish"}))
    here.server.script = seat
    done = here.rebut("verify", "shop.py", "--debaters=2", AGENT, "--json", cwd=shop)
    result = json.loads(done.stdout)
    assert (result["outcome"], result["findings"][0]["standing"]) == ("RISKY", "proven"), result
    printed = "".join(text for request in here.server.requests for text in request.results)
    assert "-4" in printed
    assert "swordfish" not in printed
    assert {path: it for path, it in contents(shop).items() if not path.startswith(".git/rebut")} == before
