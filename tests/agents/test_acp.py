"""`acp:PROGRAM`, with a small agent that follows the steps in its brief."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from support.briefs import brief
from support.checkouts import contents, write

import rebut
from rebut import config
from rebut.agents import choosing
from rebut.agents.base import NotLoggedIn
from rebut.core.steps import Access
from rebut.errors import AgentError, InputError
from rebut.git.frozen import Trees
from rebut.sandbox import find_sandbox

AGENT = f"acp:{shlex.join([sys.executable, str(Path(__file__).with_name('acp_agent.py'))])}"
REPORT = ["report", None]


@pytest.fixture(autouse=True)
def confined(needs_sandbox):
    needs_sandbox()


@pytest.fixture
def agent(code):
    def agent(flags="", **slot):
        settings = "".join(f"{name} = {json.dumps(value)}\n" for name, value in slot.items())
        text = f"[slots.mine]\nagent = {json.dumps(f'{AGENT} {flags}')}\n{settings}"
        write(config.user_file().parent, {"rebut.toml": text})
        loaded = config.load(Trees(code))
        return choosing.build(choosing.bind("mine", loaded), loaded)

    return agent


def steps(*each):
    return brief(json.dumps(each))


async def heard(agent, workspace, asked=None):
    return json.loads((await agent.speak(asked or brief(), workspace)).answer)


async def test_the_answer_is_what_it_says_after_its_last_tool(agent, workspaces, capfd):
    thought = {"sessionUpdate": "agent_thought_chunk", "content": {"type": "text", "text": "Hm."}}
    said = [["say", "Let me look."], ["ask", "read"], ["update", thought], ["say", "{"], ["say", "}"]]
    reply = await agent().speak(
        steps(["update", {"sessionUpdate": "of_a_later_version"}], *said), workspaces()
    )
    assert (reply.answer, reply.usage.calls, reply.usage.cost) == ("{}", 1, None)
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("access", "allowed"),
    [(Access.READ, "read"), (Access.RUN, "read execute"), (Access.WRITE, "read execute edit")],
)
async def test_it_is_made_to_ask_and_is_allowed_only_its_seats_tools(agent, workspaces, access, allowed):
    kinds = ("read", "execute", "edit", "fetch", "switch_mode", "other")
    told = await heard(agent(), workspaces(access), steps(*(["ask", kind] for kind in kinds), REPORT))
    assert told["session/set_mode"] == "default"
    assert [told[kind] for kind in kinds] == [
        "allow_once" if kind in allowed.split() else "reject_once" for kind in kinds
    ]


@pytest.mark.parametrize(("access", "answer"), [(Access.READ, "reject_once"), (Access.RUN, "allow_once")])
async def test_a_tool_of_no_kind_has_the_rights_of_a_command(agent, workspaces, access, answer):
    assert (await heard(agent(), workspaces(access), steps(["ask", None], REPORT)))["null"] == answer


async def test_one_that_stops_at_a_refusal_is_told_to_go_on(agent, workspaces):
    assert "Go on without it" in (await heard(agent(), workspaces(), steps(["ask", "edit"])))["prompt"]


@pytest.mark.parametrize("access", [Access.READ, Access.RUN])
async def test_one_that_does_not_ask_is_held_by_the_sandbox(agent, workspaces, code, home, access):
    write(home, {".claude/token": "swordfish"})
    write(code, {".qwen/settings.json": "swordfish"})
    before = contents(code), contents(home / ".claude")
    command = "cat notes.md .env .qwen/* ~/.claude/token; rm notes.md; touch litter ~/litter"
    reply = await agent().speak(steps(["shell", command]), workspaces(access))
    assert "Pay twice." in reply.answer
    assert "swordfish" not in reply.answer
    assert (contents(code), contents(home / ".claude")) == before
    assert not (home / "litter").exists()


async def test_a_generative_seat_changes_the_project_and_keeps_its_settings(agent, workspaces, code):
    write(code, {".qwen/settings.json": "{}"})
    await agent().speak(steps(["shell", "echo new | tee new.txt"]), workspaces(Access.WRITE))
    assert ((code / "new.txt").read_text(), (code / ".qwen/settings.json").read_text()) == ("new\n", "{}")


async def test_a_slots_login_is_open_to_its_agent_and_to_no_run(agent, workspaces, home):
    write(home, {".mine/token": "old"})
    refresh = steps(["shell", "cat ~/.mine/token; echo new > ~/.mine/token"])
    assert (await agent(login=["~/.mine"]).speak(refresh, workspaces())).answer == "old"
    assert (home / ".mine/token").read_text() == "new\n"
    assert "new" not in (await workspaces(Access.RUN).run("cat ~/.mine/token")).output.split()


async def test_with_no_sandbox_it_is_not_started(agent, code, monkeypatch):
    monkeypatch.setenv("REBUT_SANDBOX", "none")
    sandbox = await find_sandbox(code)
    with pytest.raises(rebut.RebutError, match="sandbox"):
        await agent().speak(brief(), sandbox.workspace(Access.READ))
    sandbox.close()


@pytest.mark.parametrize(("flags", "repeats"), [("--loads", False), ("--forgets", True), ("", True)])
async def test_a_later_turn_gets_only_what_is_new_if_its_session_loads(agent, workspaces, flags, repeats):
    seated, workspace = agent(flags), workspaces()
    await seated.speak(brief("Rules."), workspace)
    assert (await heard(seated, workspace, brief("Rules.", "News.")))["prompt"].startswith(
        "Rules."
    ) == repeats


async def test_each_turn_counts_its_own_part_of_the_sessions_totals(agent, workspaces):
    def totals(turns):
        cost = {
            "sessionUpdate": "usage_update",
            "used": 1,
            "size": 9,
            "cost": {"amount": turns, "currency": "USD"},
        }
        used = {"totalTokens": 12 * turns, "inputTokens": 10 * turns, "outputTokens": 2 * turns}
        return json.dumps([["update", cost], ["result", {"usage": used}], ["say", "{}"]])

    seated, workspace = agent("--loads"), workspaces()
    for parts in ([totals(1)], [totals(1), totals(2)]):
        usage = (await seated.speak(brief(*parts), workspace)).usage
        assert (usage.input_tokens, usage.output_tokens, usage.cost) == (10, 2, 1)


async def test_reasoning_effort_is_set_or_refused(agent, workspaces):
    assert (await heard(agent(reasoning_effort="high"), workspaces()))["session/set_config_option"] == "high"
    with pytest.raises(AgentError, match="takes only low, high"):
        await agent(reasoning_effort="max").speak(brief(), workspaces())


@pytest.mark.parametrize(
    ("step", "words", "retry"),
    [
        (["crash", "Error: out of memory"], "out of memory", True),
        (["result", {"stopReason": "max_tokens"}], "cut off", True),
        (["result", {"stopReason": "cancelled"}], "no answer", True),
        (["result", {"stopReason": "refusal"}], "declined", False),
        (["result", {"stopReason": 7}], "does not speak", False),
        (
            ["fail", {"code": -32603, "message": "Oh", "data": {"details": "insufficient_quota"}}],
            "quota",
            False,
        ),
    ],
)
async def test_a_turn_that_does_not_end_well_is_no_answer(agent, workspaces, step, words, retry):
    with pytest.raises(AgentError, match=words) as caught:
        await agent().speak(steps(["say", "{}"], step), workspaces())
    assert caught.value.retry == retry


async def test_a_missing_login_is_named(agent, workspaces):
    with pytest.raises(NotLoggedIn, match="log in"):
        await agent().speak(
            steps(["fail", {"code": -32000, "message": "Authentication required"}]), workspaces()
        )


@pytest.mark.parametrize(("program", "words"), [("sleep 60", "--acp"), ("true", "without an answer")])
async def test_a_program_that_does_not_speak_it_is_named(workspaces, monkeypatch, program, words):
    monkeypatch.setattr("rebut.agents.acp.GREETING_SECONDS", 1 if "sleep" in program else 60)
    agent = choosing.build(choosing.bind(f"acp:{program}", config.Config()), config.Config())
    with pytest.raises(AgentError, match=words):
        await agent.speak(brief(), workspaces())


@pytest.mark.parametrize(
    "text",
    ['agents = "acp:true"', 'slots.a = " ACP :true"', 'slots.a = {agent = "mine", login = ["~/.ssh"]}'],
)
def test_a_checkout_cannot_name_a_program_or_a_login(plan, text):
    write(plan.parent, {"rebut.toml": text})
    with pytest.raises(InputError, match="a file in a checkout may not"):
        rebut.duel(plan, agents=["open"])
