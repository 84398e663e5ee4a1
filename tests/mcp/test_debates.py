"""Starting, filling, following and steering debates of every format."""

import asyncio
import json
from pathlib import Path

import pytest
from support import duels, reviews
from support.agents import reciting
from support.checkouts import repository, write
from support.mcp import ToolError, launched, served

import rebut
from rebut import cancel


@pytest.fixture(autouse=True)
def no_runner_left(project):
    yield
    for listing in rebut.debates():
        cancel(listing.id)


def bind(home, **slots):
    """As the user would, in their own config."""
    lines = "".join(f"{name} = {json.dumps(agent)}\n" for name, agent in slots.items())
    write(home, {".config/rebut/rebut.toml": f"[slots]\n{lines}"})


async def test_a_duel_goes_on_after_the_client_has_left(plan, home, tmp_path):
    bind(home, mine=reciting(tmp_path, duels.script("ACCEPTING_CONSENSUS")))
    async with launched() as tools:
        started = await tools.call("start_duel", document="plan.md", agents=["open", "mine"])
        meanwhile = await tools.call("wait_result", id=(id := started["id"]), timeout=0)
    assert started["seats"] == {"critic": "open", "defender": "mine"}
    assert (meanwhile["retry"], meanwhile["waiting_for"], meanwhile["outcome"]) == (True, ["critic"], None)

    async with served() as tools:
        for stance in ("OPEN_TO_DEBATE", "ACCEPTING_CONSENSUS"):
            while (await tools.wait("critic", id))["status"] == "timeout":
                pass
            await tools.say("critic", duels.turn(stance), id)
        result = await tools.result(id[:7])
        [listed] = (await tools.call("list_debates"))["debates"]
    assert result["outcome"] == listed["stage"] == "ACCEPTED_CONSENSUS"
    assert "Prices would go stale." in result["report"]
    assert Path(result["record"]).is_file()


async def test_two_agents_join_a_duel_and_argue_it_through_the_mailbox(plan):
    async with served() as tools:
        id = (await tools.call("join_duel", document="plan.md", name="ann", model_id="m1"))["id"]
        assert (await tools.call("join_duel", document="plan.md", name="bob"))["id"] == id
        first = await tools.wait("ann", id)
        assert "cache them for one day" in first["prompt"] and "stance" in first["schema"]["properties"]

        invented = await tools.say("ann", duels.turn(evidence=duels.quote("cache them for ever")), id)
        assert (invented["error"], invented["tries_left"]) == ("turn_refused", 2)
        assert "nearest real line is 4" in invented["rejected"][0]
        assert (await tools.say("ann", json.dumps(duels.turn()), id))["next_speaker"] == "bob"
        await tools.say("bob", duels.turn("DISSENTING", blocking=True), id)

        again = await tools.wait("ann", id, since=1)
        assert "Prices are read on every request." not in again["prompt"]
        assert "Turn 2, by the other participant: DISSENTING" in again["prompt"]
        assert (await tools.say("ann", duels.turn("DISSENTING", blocking=True), id))["debate_complete"]
        assert await tools.wait("bob", id) == {"status": "debate_complete", "outcome": "DISSENT"}


async def test_subagents_fill_a_verify_and_the_engine_gives_the_verdict(project):
    write(project, {"shop.py": reviews.BUGGY})

    def answer(seat, phase):
        if phase == "evaluate":
            return reviews.raises(reviews.finding()) if seat == "con" else reviews.NOTHING
        if phase == "challenge":
            return reviews.SIGN_OFF if seat == "con" else reviews.responds("agree")
        return reviews.FRAMING

    async def subagent(seat):
        while (turn := await tools.wait(seat, "bad-total"))["status"] in ("your_turn", "timeout"):
            if "phase" in turn:
                assert (await tools.say(seat, answer(seat, turn["phase"]), "bad-total"))["accepted"]

    async with served() as tools:
        started = await tools.call(
            "start_verify", question="Totals right?", agents=["open"], id="bad-total", effort="thorough"
        )
        with pytest.raises(ToolError, match="has not ended"):
            await tools.call("moa_complete", task_id="bad-total")
        await asyncio.gather(*map(subagent, started["seats"]))
        done = await tools.call("moa_complete", task_id="bad-total")

    assert started["card_url"] in done["report"]
    assert "VERDICT: RISKY\nCONFIDENCE: MEDIUM\nFINDINGS:\n- F1 shop.py:3" in done["report"]
    assert json.loads(Path(done["archive"], "result.json").read_text())["turns"] == 7


async def test_a_turn_whose_runs_outlast_the_call_is_not_lost(project, monkeypatch):
    write(project, {"shop.py": reviews.BUGGY})
    turn = reviews.raises(reviews.finding(reviews.REPRODUCTION))
    async with served() as tools:
        await tools.call("start_verify", paths=["shop.py"], agents=["open"], id="t")
        monkeypatch.setattr("rebut.ui.mcp.debates.WAIT_SECONDS", 1.001)
        assert (await tools.say("con", turn))["checking"]
        while "con" in (await tools.call("wait_result", id="t"))["waiting_for"]:
            assert (await tools.wait("con"))["status"] == "timeout"
    assert rebut.show("t").turns == 1


async def test_a_pair_that_an_agent_steers_is_never_decided_by_a_human(project, home, tmp_path):
    write(repository(project, {"shop.py": reviews.CORRECT}), {"shop.py": reviews.BUGGY})
    attack = {"verdict": "REJECT", "reasoning": "It can go negative.", "findings": [reviews.finding()]}
    bind(home, both=reciting(tmp_path, {"generative": {"summary": "It is fine."}, "adversarial": attack}))
    async with served() as tools:
        id = (await tools.call("start_pair", agents=["both"], max_rounds=1))["id"]
        assert (await tools.result(id))["outcome"] == "escalated"
        with pytest.raises(ToolError, match="how"):
            await tools.call("continue_debate", id=id, how="abandon")
        await tools.call("continue_debate", id=id, how="another-round")
        assert (await tools.result(id))["outcome"] == "escalated"
    assert rebut.show(id).turns == 4
    assert rebut.show(id).to_json().get("decided_by") != "human"


async def test_cancelling_releases_every_seat_and_continuing_goes_on_from_there(plan):
    async with served() as tools:
        id = (await tools.call("start_duel", document="plan.md", agents="open"))["id"]
        await tools.say("critic", duels.turn(), id)
        waiting = asyncio.create_task(tools.wait("critic", id))
        assert (await tools.call("cancel_debate", id=id))["status"] == "interrupted"
        assert (await waiting)["status"] == (await tools.wait("defender", id))["status"] == "closed"
        assert "cancelled" in (await tools.call("wait_result", id=id))["reason"]

        await tools.call("continue_debate", id=id, note="Mind the minute.")
        prompt = (await tools.wait("defender", id))["prompt"]
    assert "turn 2 of 6" in prompt
    assert "(Written by the user's agent.) Mind the minute." in prompt


async def test_a_long_debate_is_read_in_pages_and_its_result_stays_short(project):
    turns = [f"{seat} 论点 " * 30_000 for seat in "ab"]
    async with served() as tools:
        await tools.open(rounds=1)
        for seat, content in zip("ab", turns, strict=True):
            await tools.say(seat, content)
        assert len(json.dumps(await tools.result("t"))) < 1000
        count = (await tools.call("read_debate", id="t"))["pages"]
        pages = [(await tools.call("read_debate", id="t", page=n + 1))["text"] for n in range(count)]
        with pytest.raises(ToolError, match=f"1 to {count}"):
            await tools.call("read_debate", id="t", page=count + 1)
    assert "".join(pages) == rebut.show("t").text
    assert max(len(page.encode()) for page in pages) <= 18_000


async def test_a_long_brief_comes_in_pages(plan):
    plan.write_text("# Plan\n" + "".join(f"Step {n} is to cache one more thing.\n" for n in range(700)))
    async with served() as tools:
        for name in ("ann", "bob"):
            id = (await tools.call("join_duel", document="plan.md", name=name))["id"]
        first, second = [await tools.wait("ann", id, page=page) for page in (1, 2)]
    assert first["pages"] == 2 and "Do not answer yet" in first["prompt"]
    assert "Step 699 is" in second["prompt"] and "moa_submit_turn" in second["prompt"]


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("start_duel", {"document": "plan.md", "agents": ["open", " CMD :touch ran"]}, "not name a program"),
        ("start_verify", {"question": "?", "agents": "cmd:touch ran"}, "not name a program"),
        ("start_verify", {"question": "?", "agents": " ACP:touch ran"}, "not name a program"),
        ("start_pair", {"task": "?", "agents": ["cmd:touch ran"]}, "not name a program"),
        ("continue_debate", {"id": "t", "agents": ["cmd:touch ran"]}, "not name a program"),
        ("start_verify", {"question": "?", "guards": ["touch ran"]}, "guards: Extra"),
        ("start_verify", {"question": "?", "no_sandbox": True}, "no_sandbox: Extra"),
        ("start_duel", {"document": "plan.md", "agents": ["reviewer"]}, "no agent 'reviewer'"),
        ("start_duel", {"document": "gone.md"}, "does not exist"),
        ("start_duel", {"document": "a\0.md"}, "NUL"),
        ("start_verify", {"paths": ["a\0"]}, "NUL"),
        ("wait_result", {"id": "nothing"}, "no debate 'nothing'"),
    ],
)
async def test_what_an_agent_may_not_ask_for_starts_nothing(plan, tool, arguments, cause):
    async with served() as tools:
        with pytest.raises(ToolError, match=cause):
            await tools.call(tool, **arguments)
    assert not rebut.debates()


async def test_a_seat_that_rebut_started_gets_no_tools(monkeypatch):
    monkeypatch.setenv("REBUT_SEAT", "1")
    async with served() as tools:
        assert (await tools.client.list_tools()).tools == []
        with pytest.raises(ToolError, match="A seat"):
            await tools.open()
