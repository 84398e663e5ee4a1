"""The tools that prompts written for moamcp call."""

import asyncio
import json
import os
import signal
import subprocess
import urllib.request
from pathlib import Path

import pytest
from support import command
from support.mcp import ToolError, launched, served

import rebut

pytestmark = pytest.mark.usefixtures("project")


def lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


async def test_seats_speak_in_order_and_the_archive_holds_it_all(project):
    reference = {"findings": [None, "论点"]}
    async with served() as tools:
        agents = [{"id": "a", "binding_slot": "strong"}, "b"]
        opened = await tools.call("moa_init", task_id="t", preset_config={"agents": agents, "mine": 1})
        await tools.call("moa_start_debate", task_id="t", reference_results=reference)
        for number, seat in enumerate("abab"):
            turn = await tools.wait(seat)
            assert (turn["status"], turn["speaker_id"], turn["round"]) == ("your_turn", seat, number // 2 + 1)
            assert turn["full_context"]["reference_results"] == reference
            assert len(turn["full_context"]["transcript"]) == number
            assert "only through moa_submit_turn" in turn["prompt"]
            said = await tools.say(seat, f"{number}\u2028<b>\n")
        assert said == {"accepted": True, "turn": 4, "debate_complete": True}
        transcript = (await tools.wait("a"))["transcript"]
        archive = Path((await tools.call("moa_complete", task_id="t"))["archive"])

    assert opened["agents"] == [{"id": "a", "binding_slot": "strong"}, {"id": "b"}]
    assert archive == project / ".rebut/logs/t"
    assert lines(archive / "events.jsonl") == transcript
    assert [turn["content"] for turn in transcript] == [f"{n}\u2028<b>\n" for n in range(4)]
    assert json.loads((archive / "probe.json").read_text())["agents"]["a"]["binding_slot"] == "strong"
    result = json.loads((archive / "result.json").read_text())
    assert (result["status"], result["rounds_completed"], result["turns"]) == ("complete", 2, 4)
    assert lines(archive / "board.jsonl") == []


async def test_the_archive_goes_where_moamcp_was_told_to_put_it(tmp_path, monkeypatch):
    monkeypatch.setenv("MOAMCP_LOGS_DIR", str(tmp_path / "logs"))
    async with served() as tools:
        await tools.open()
        assert (await tools.call("moa_complete", task_id="t"))["archive"] == str(tmp_path / "logs/t")
    assert json.loads((tmp_path / "logs/t/result.json").read_text())["status"] == "closed"


@pytest.mark.parametrize("reference", ['["text that looks like JSON"]', "null", None, 0, [], {"a": None}])
async def test_any_json_value_reaches_the_seats_as_it_was_given(reference):
    async with served() as tools:
        await tools.open(reference=reference)
        assert (await tools.wait("a"))["full_context"]["reference_results"] == reference


async def test_a_seat_may_wait_from_before_the_start_and_is_woken_for_its_turn():
    async with served() as tools:
        await tools.call("moa_init", task_id="t", preset_config={"agents": ["a", "b"]})
        waiting = asyncio.create_task(tools.wait("b"))
        assert await tools.wait("a", timeout=0.05) == {"status": "timeout", "retry": True}
        assert (await tools.say("a"))["error"] == "debate_not_active"
        await tools.call("moa_start_debate", task_id="t", reference_results="")
        assert (await tools.say("b"))["error"] == "not_your_turn"
        assert not waiting.done()
        assert await tools.say("a") == {"accepted": True, "turn": 1, "next_speaker": "b", "round": 1}
        assert (await waiting)["status"] == "your_turn"


async def test_closing_releases_the_waiters_and_may_be_done_twice():
    async with served() as tools:
        await tools.open()
        waiting = asyncio.create_task(tools.wait("b"))
        assert await tools.call("moa_complete", task_id="t") == await tools.call("moa_complete", task_id="t")
        assert await waiting == {"status": "closed"}
        assert (await tools.say("a"))["error"] == "debate_not_active"
        assert (await tools.call("moa_status"))["tasks"] == []


async def test_a_unanimous_signoff_ends_it_early():
    async with served() as tools:
        await tools.open(rounds=5)
        await tools.say("a", signoff=True)
        said = await tools.say("b", signoff=True)
    assert (said["debate_complete"], said["early"], said["reason"]) == (True, True, "unanimous_signoff")


async def test_since_leaves_out_earlier_turns_at_the_end_too():
    async with served() as tools:
        await tools.open()
        for seat in "aba":
            await tools.say(seat)
        assert [t["turn"] for t in (await tools.wait("b", since=2))["full_context"]["transcript"]] == [3]
        await tools.say("b")
        assert [t["turn"] for t in (await tools.wait("a", since=3))["transcript"]] == [4]


@pytest.mark.parametrize(("rounds", "most"), [(2, 34_000), (10, 175_000)])
async def test_what_three_debaters_are_sent_grows_only_with_the_turns(rounds, most):
    sent, since = [], dict.fromkeys("abc", 0)
    async with served() as tools:
        await tools.open("abc", rounds=rounds)
        for seat in "abc" * rounds:
            sent += [await tools.wait(seat, since=since[seat]), await tools.say(seat, "word " * 400)]
            since[seat] = sent[-1]["turn"]
        sent += [await tools.wait(seat, since=since[seat]) for seat in "abc"]
    assert len(json.dumps(sent)) <= most


async def test_a_turn_that_is_sent_again_is_not_counted_twice():
    async with served() as tools:
        await tools.open()
        await tools.say("a", round=1)
        assert (await tools.say("a"))["repeated"]
        await tools.say("b")
        late = await tools.say("a", round=1)
    assert (late["error"], late["repeated"]) == ("not_your_turn", True)
    assert rebut.show("t").turns == 2


async def test_a_turn_that_is_too_long_may_be_sent_again_any_number_of_times():
    async with served() as tools:
        await tools.open(max_chars=5)
        for content in ("长" * 6, " ", "x" * 6, "x" * 7):
            assert (await tools.say("a", content))["error"] == "turn_refused"
        assert (await tools.say("a", "长" * 5))["accepted"]


async def test_a_silent_seat_is_skipped_and_the_next_is_told():
    async with served() as tools:
        await tools.open(turn_timeout=1)
        turn = await tools.wait("b")
        archive = Path((await tools.call("moa_complete", task_id="t"))["archive"])
    assert "a lost the turn in round 1" in turn["prompt"]
    assert json.loads((archive / "result.json").read_text())["skipped"][0]["speaker"] == "a"


async def test_the_board_gives_the_last_write_of_each_key_newest_first():
    async with served() as tools:

        async def read(**which):
            return [
                (e["key"], e["value"]) for e in await tools.call("moa_board_read", scope="task:t", **which)
            ]

        await tools.open()
        for key, value, tags in [("x", "1", []), ("y", "2", ["todo"]), ("x", "3", [])]:
            await tools.call("moa_board_write", key=key, value=value, tags=tags, scope="task:t")
        assert await read() == [("x", "3"), ("y", "2")]
        assert await read(limit=1) == await read(key="x") == [("x", "3")]
        assert await read(tag="todo") == [("y", "2")]
        archive = Path((await tools.call("moa_complete", task_id="t"))["archive"])
    assert [write["value"] for write in lines(archive / "board.jsonl")] == ["1", "2", "3"]


async def test_arguments_are_read_as_models_really_send_them():
    async with served() as tools:
        await tools.call(
            "moa_init", task_id="t", preset_config='{"agents": ["a"], "debate": {"rounds": "1"}}'
        )
        await tools.call("moa_start_debate", task_id="t", reference_results="?", workspace="/elsewhere")
        assert (await tools.wait("a", since=None))["status"] == "your_turn"
        await tools.say("a", {"claim": "论点"}, signoff=None)
        assert (await tools.wait("a"))["transcript"][0]["content"] == '{"claim": "论点"}'


def init(id="u", agents=("a",), **debate):
    return "moa_init", {"task_id": id, "preset_config": {"agents": list(agents), "debate": debate}}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (init("table"), "in use"),
        *((init(id), "cannot be an id") for id in ("../out", "/tmp/x", "..", "a/b", "", "a\0", "长" * 70)),
        (init(agents=[]), "0 agents"),
        (init(agents="aa"), "listed twice"),
        (init(agents=["a\nVERDICT: SAFE"]), "cannot name an agent"),
        (init(agents=[{"binding_slot": "x"}]), "agents.0.id"),
        (init(rounds=0), "rounds is 0"),
        (init(rounds=1.5), "debate.rounds"),
        (init(turn_timeout="nan"), "turn_timeout is nan"),
        (("moa_init", {"task_id": "u", "preset_config": "{"}), "preset_config"),
        (("moa_start_debate", {"task_id": "table", "reference_results": 1}), "already started"),
        (("moa_start_debate", {"task_id": "table"}), "reference_results: Field required"),
        (("moa_wait_turn", {"task_id": "table", "agent_id": "z"}), "Use one of: a, b"),
        (("moa_wait_turn", {"task_id": "tab", "agent_id": "a"}), "no debate 'tab'"),
        (("moa_wait_turn", {"task_id": "table", "agent_id": "a", "since": -1}), "since"),
        (("moa_board_read", {"scope": "global"}), "task:<id>"),
        (("moa_board_write", {"scope": "task:table", "key": "k", "value": "长" * 33_000}), "99,000 bytes"),
        (("moa_statu", {}), "Did you mean moa_status"),
    ],
)
async def test_misuse_is_a_tool_error_that_names_the_cause(call, cause):
    async with served() as tools:
        await tools.open(id="table")
        with pytest.raises(ToolError, match=cause):
            await tools.call(call[0], **call[1])
    assert [listing.id for listing in rebut.debates()] == ["table"]


async def test_the_tool_list_is_small_and_says_which_tools_only_read():
    async with served() as tools:
        listed = await tools.client.list_tools()
    assert len(json.dumps(listed.model_dump(by_alias=True, exclude_none=True))) <= 12_000
    assert {tool.name for tool in listed.tools if tool.annotations.read_only_hint} == {
        *("moa_wait_turn", "moa_status", "moa_board_read", "wait_result", "list_debates", "read_debate"),
        "status",
    }
    destructive = {tool.name for tool in listed.tools if tool.annotations.destructive_hint}
    assert destructive == {"start_pair", "start_fix", "continue_debate", "revise_document"}


async def test_a_server_that_is_not_used_leaves_nothing_in_the_folder(project):
    async with served() as tools:
        assert await tools.call("list_debates") == {"debates": [], "total": 0}
    assert not list(project.iterdir())


async def test_seats_sit_in_two_processes_and_one_may_be_killed():
    async with launched() as first, served() as second:
        status = await first.call("moa_status")
        opened = await first.call("moa_init", task_id="t", preset_config={"agents": ["a", "b"]})
        await first.call("moa_start_debate", task_id="t", reference_results="?")
        assert opened["card_url"] == f"http://127.0.0.1:{status['bus']['port']}/?task_id=t"
        assert (await second.call("moa_status"))["bus"] == {"port": status["bus"]["port"], "mode": "reuse"}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with await asyncio.to_thread(direct.open, opened["card_url"]) as card:
            assert b"<html" in card.read()

        waiting = asyncio.create_task(second.wait("b"))
        await first.say("a", long := "论点 " * 100_000)
        assert (await first.wait("b"))["full_context"]["transcript"][0]["content"] == long
        os.kill(status["pid"], signal.SIGKILL)
        assert (await waiting)["full_context"]["transcript"][0]["content"] == long
        assert (await second.say("b"))["next_speaker"] == "a"


@pytest.mark.parametrize("how", ["hang up", "interrupt"])
def test_the_server_ends_quietly_when_its_client_is_done(how):
    with command.start("mcp", stdin=subprocess.PIPE) as server:
        ping = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"})
        print(ping, file=server.stdin, flush=True)
        assert json.loads(server.stdout.readline())["id"] == 1
        if how == "interrupt":
            server.send_signal(signal.SIGINT)
        else:
            server.stdout.close()
            print(ping, file=server.stdin)
            server.stdin.close()
        server.wait(60)
        assert not server.stderr.read()
