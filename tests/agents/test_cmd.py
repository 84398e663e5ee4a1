"""`cmd:` agents, well and badly behaved."""

import fcntl
import json
import shlex
import sys
from pathlib import Path

import pytest
from support.agents import program, reciting
from support.checkouts import write
from support.command import REBUT, eventually
from support.duels import script

import rebut
from rebut.engine import runner

ACCEPTING = script("ACCEPTING_CONSENSUS") | {"critic 1": script()["critic 1"]}
TURN = f"turn = json.loads({json.dumps(ACCEPTING)!r})['%(seat)s %(round)s' % brief]\n"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(runner, "RETRY_PAUSES", (0, 0))


@pytest.fixture
def duel(plan, tmp_path):
    def duel(source, **options):
        return rebut.duel(plan, agents=[program(tmp_path, TURN + source)], **options)

    return duel


def is_free(lock):
    with lock.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def test_a_brief_has_the_fields_of_the_contract_and_a_refusal_comes_back_with_it(duel):
    fields = {"debate", "seat", "phase", "round", "prompt", "schema"}
    source = f"assert brief.keys() - {{'rejected'}} == {fields}\nanswer(turn if 'rejected' in brief else [])"
    result = duel(source)
    assert (result.outcome, result.turns, result.usage["calls"]) == ("ACCEPTED_CONSENSUS", 3, 6)


@pytest.mark.parametrize(
    "source",
    [
        "print('Here it is:\\n```json'); answer(turn); print('```\\nAnything else? {}')",
        "sys.stdout.buffer.write(json.dumps(turn, indent=1).replace('\\n', '\\r\\n').encode('utf-8-sig'))",
        "print('thinking ' * 100_000, file=sys.stderr); answer(turn)",
    ],
    ids=["prose and a fence", "BOM and CRLF", "noise on stderr"],
)
def test_a_decorated_answer_is_read_at_the_first_try(duel, source):
    result = duel(source)
    assert (result.outcome, result.usage["calls"]) == ("ACCEPTED_CONSENSUS", 3)


@pytest.mark.parametrize(
    "source",
    ["pass", "print('I could not read it.')", "sys.stdout.buffer.write(bytes(range(256)))"],
    ids=["silence", "prose", "bytes"],
)
def test_nonsense_never_yields_consensus(duel, source):
    result = duel(source)
    assert (result.outcome, result.exit_status, result.turns) == ("INVALIDATED", 4, 0)


def test_a_crash_is_no_turn_shows_its_cause_without_keys_and_can_be_continued(
    plan, tmp_path, home, monkeypatch
):
    monkeypatch.setenv("MY_API_KEY", "dummy-0123456789")
    agent = program(
        tmp_path, TURN + "import os; answer(turn); sys.exit('Bad luck with ' + os.environ['MY_API_KEY'])"
    )
    assert "If it needs MY_API_KEY, name that in `pass_env`" in rebut.duel(plan, agents=[agent]).reason
    slot = f"slots.mine = {{agent = {json.dumps(agent)}, pass_env = ['MY_*']}}"
    write(home, {".config/rebut/rebut.toml": slot})
    result = rebut.duel(plan, agents=["mine"], again=True)
    assert (result.status, result.exit_status, result.turns) == ("interrupted", 4, 0)
    assert "exited with status 1 and said: Bad luck with [key]" in result.reason
    assert rebut.resume(result.id, agents=[reciting(tmp_path, ACCEPTING)]).outcome == "ACCEPTED_CONSENSUS"


@pytest.mark.parametrize(("then", "outcome"), [("time.sleep(120)", "TIMEOUT"), ("print()", "INVALIDATED")])
def test_an_agent_that_forks_and_sleeps_leaves_no_process(duel, home, then, outcome):
    (lock := home / "lock").touch()
    write(home, {".config/rebut/rebut.toml": "run.read = '~/lock'"})
    source = (
        "import fcntl, os, time\n"
        f"fcntl.flock(held := open({str(lock)!r}), fcntl.LOCK_EX)\n"
        "print('Error: no luck', flush=True)\n"
        "if not os.fork(): os.setsid(); time.sleep(120)\n"
    )
    assert duel(source + then, turn_timeout=1 if outcome == "TIMEOUT" else 60).outcome == outcome
    assert eventually(lambda: is_free(lock))


def test_a_file_that_it_misses_is_named_with_how_to_allow_it(duel, home, needs_sandbox):
    needs_sandbox()
    write(home, {"prompts/system.md": "Be brief."})
    reason = duel("import os; open(os.path.expanduser('~/prompts/system.md'))").reason
    assert f"does not show {home}/prompts/system.md. To allow that, add it to `read`" in reason


def test_with_no_sandbox_it_starts_only_if_the_user_says_so(duel, monkeypatch):
    monkeypatch.setenv("REBUT_SANDBOX", "none")
    stopped = duel("answer(turn)")
    assert (stopped.turns, "--no-sandbox" in stopped.reason) == (0, True)
    assert rebut.resume(stopped.id, no_sandbox=True).outcome == "ACCEPTED_CONSENSUS"


@pytest.mark.parametrize("text", ["run.read = '~'", "slots.a = {agent = 'claude', pass_env = ['*']}"])
def test_a_checkout_cannot_open_files_or_variables(duel, plan, text):
    write(plan.parent, {"rebut.toml": text})
    with pytest.raises(rebut.InputError, match="a file in a checkout may not"):
        duel("answer(turn)")


def test_a_brief_of_200_kb_arrives_whole(duel, plan):
    plan.write_text(plan.read_text() + "\nOne more line, 計画.\n" * 10_000)
    result = duel("assert brief['prompt'].count('One more line, 計画.') == 10_000; answer(turn)")
    assert result.outcome == "ACCEPTED_CONSENSUS"


def test_what_a_participant_writes_never_reaches_the_project(duel, plan, needs_sandbox):
    needs_sandbox()
    before = plan.read_text()
    result = duel("import os; os.system('touch litter; rm plan.md'); answer(turn)")
    assert result.outcome == "ACCEPTED_CONSENSUS"
    assert (plan.read_text(), (plan.parent / "litter").exists()) == (before, False)


def test_a_relative_program_is_found_again_from_another_folder(plan, project, tmp_path, monkeypatch):
    (tmp_path / "my tools").mkdir()
    file = Path(shlex.split(reciting(tmp_path / "my tools", {}))[-1])
    stopped = rebut.duel(plan, agents=[f"cmd:{sys.executable} '../my tools/{file.name}'"])
    Path(shlex.split(reciting(tmp_path, ACCEPTING))[-1]).replace(file)
    monkeypatch.chdir("/")
    assert rebut.resume(stopped.id, root=project).outcome == "ACCEPTED_CONSENSUS"


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        ("cmd:", "Write cmd:PROGRAM"),
        ("cmd:'open quote", "Write cmd:PROGRAM"),
        ("cmd:no-such-program", "was not found"),
        ("cmd:./plan.md", "may not be run"),
    ],
)
def test_a_program_that_cannot_start_is_bad_input(plan, value, advice):
    with pytest.raises(rebut.InputError, match=advice):
        rebut.duel(plan, agents=[value])
    assert list(plan.parent.iterdir()) == [plan]


@pytest.mark.parametrize("command", ["duel plan.md --again --agent open", "doctor"])
def test_a_seat_may_not_call_rebut(plan, command):
    result = rebut.duel(plan, agents=[f"cmd:{REBUT} {command}"])
    assert "exited with status 2" in result.reason
    assert "A seat of a debate may not start" in result.reason
