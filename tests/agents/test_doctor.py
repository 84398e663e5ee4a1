import json
import threading

from support.agent_clis import KEY, bench
from support.model_server import in_order

READY = {"ready": True}


def doctor(here, code, *flags, **env):
    done = here.rebut("doctor", "--json", *flags, cwd=code, **env)
    report = json.loads(done.stdout)
    return done.returncode, report, {check["name"]: check for check in report["agents"]}


def test_agents_are_really_launched_and_nothing_is_written_or_downloaded(code, tmp_path):
    before = sorted(code.rglob("*"))
    with bench(tmp_path, "claude", "codex") as here:
        here.server.script = in_order(READY)
        status, report, agents = doctor(here, code)
    assert (status, report["ready"], report["chosen"]) == (0, True, ["claude", "codex"])
    assert {request.client for request in here.server.requests} == {"claude", "codex", "rebut"}
    assert [agents[name]["status"] for name in ("claude", "codex", "gemini")] == ["works", "works", "missing"]
    assert "npm install" in agents["gemini"]["detail"]
    assert sorted(code.rglob("*")) == before
    assert not list(here.home.rglob("*.gguf"))


def test_an_agent_on_the_path_that_is_not_logged_in_is_found(code, tmp_path):
    with bench(tmp_path, "claude") as here:
        status, _, agents = doctor(here, code, ANTHROPIC_API_KEY="")
    assert (status, agents["claude"]["status"]) == (4, "broken")
    assert "claude auth login" in agents["claude"]["detail"]


def test_agents_are_tried_at_once_and_one_that_hangs_or_rambles_is_broken(code, tmp_path):
    together, over = threading.Barrier(3, timeout=30), threading.Event()

    def script(request):
        together.wait()
        if request.model == "hangs":
            over.wait()
        return READY if request.model == "works" else "Hello!"

    with bench(tmp_path) as here:
        here.server.script = script
        flags = [f"--agent=openai:{model}" for model in ("hangs", "rambles", "works")]
        status, _, agents = doctor(here, code, *flags, "--timeout=8", OPENAI_BASE_URL=here.server.url)
        over.set()
    assert status == 4
    assert [check["status"] for check in agents.values()] == ["broken", "broken", "works"]
    assert "no answer within 8 s" in agents["openai:hangs"]["detail"]


def test_a_bare_machine_is_told_of_the_local_model_and_how_to_get_a_sandbox(code, tmp_path):
    with bench(tmp_path) as here:
        (tmp_path / "bench-bin/bwrap").unlink(missing_ok=True)
        done = here.rebut("doctor", cwd=code, REBUT_SANDBOX="bubblewrap")
    assert done.returncode == 0
    assert "A debate would use local" in done.stdout
    assert "Install bubblewrap" in done.stdout
    assert "There is no sandbox" in done.stdout


def test_the_users_slots_are_tried(code, tmp_path):
    with bench(tmp_path) as here:
        here.server.script = in_order(READY)
        slot = f'agent = "openai:m"\nbase_url = "{here.server.url}"\napi_key_env = "WORK_KEY"\n'
        (here.home / ".config/rebut").mkdir(parents=True)
        (here.home / ".config/rebut/rebut.toml").write_text(
            f'[slots.work]\n{slot}[slots.typo]\nagent = "claud"\n'
        )
        _, _, agents = doctor(here, code, WORK_KEY=KEY)
    assert (agents["work"]["status"], agents["typo"]["status"]) == ("works", "broken")
