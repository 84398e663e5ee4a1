"""Budgets, time limits and retries. Each stops a debate cleanly, and it can be continued."""

import asyncio
from pathlib import Path

import pytest
from support.agents import HANG, Scripted
from support.duels import always
from support.model_server import Call, Fail, in_order

import rebut
from rebut.core.events import Usage

PAID = Usage(calls=1, input_tokens=80, output_tokens=20, cost=0.25)


def paid(*answers, usage=PAID):
    return Scripted(*answers or [always()], usage=usage)


@pytest.fixture
def pauses(monkeypatch):
    """Those of a second or more, which are noted in place of being taken."""
    taken, sleep = [], asyncio.sleep

    async def note(seconds):
        taken.extend([seconds] if seconds >= 1 else [])
        await sleep(seconds if seconds < 1 else 0)

    monkeypatch.setattr(asyncio, "sleep", note)
    return taken


@pytest.mark.parametrize(
    ("limit", "words"), [({"max_cost": 0.5}, "$0.5 is used up"), ({"max_tokens": 150}, "150 tokens")]
)
def test_a_budget_stops_before_the_next_turn_and_each_command_has_its_own(plan, limit, words):
    result = rebut.duel(plan, agents=[paid(), paid()], **limit)
    assert (result.status, result.outcome, result.exit_status, result.turns) == ("interrupted", None, 4, 2)
    assert words in result.reason
    assert rebut.resume(result.id, agents=[paid(), paid()], **limit).turns == 4
    result = rebut.resume(result.id, agents=[paid(), paid()])
    assert (result.outcome, result.usage["cost"]) == ("MAX_TURNS", 1.5)
    assert (
        "Usage of defender: 3 calls, 240 tokens in (0 cached), 60 out, $0.75"
        in Path(result.record).read_text()
    )


def test_refused_turns_count_against_the_budget(plan):
    result = rebut.duel(plan, agents=[paid("Nonsense."), paid()], max_tokens=200)
    assert (result.status, result.usage["calls"]) == ("interrupted", 2)


@pytest.mark.parametrize("limit", ["max_cost", "max_tokens"])
def test_each_seat_that_a_budget_cannot_count_is_named_once(plan, limit):
    watcher, notes = rebut.Watcher(), []
    watcher.note = notes.append
    rebut.duel(plan, agents=[paid(), paid(usage=Usage(calls=1))], watcher=watcher, **{limit: 10_000})
    [warning] = notes
    assert warning.startswith("defender")
    assert f"--{limit.replace('_', '-')} does not limit it" in warning


@pytest.mark.parametrize("limit", ["max_cost", "max_tokens", "turn_timeout"])
@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf")])
def test_a_limit_that_is_no_limit_is_bad_input(plan, limit, value):
    with pytest.raises(rebut.InputError, match=r"above 0|a finite number"):
        rebut.duel(plan, agents=[paid()], **{limit: value})


def test_a_turn_that_runs_out_of_time_can_be_given_more(plan):
    result = rebut.duel(plan, agents=[paid(), paid(HANG)], turn_timeout=1)
    assert (result.outcome, result.exit_status, result.turns) == ("TIMEOUT", 4, 1)
    assert rebut.resume(result.id, agents=[paid(), paid()], turn_timeout=60).outcome == "MAX_TURNS"


@pytest.mark.parametrize(
    ("headers", "expected"),
    [({"Retry-After": "7"}, [7, 7]), ({}, [1, 4]), ({"Retry-After": "soon"}, [1, 4])],
)
def test_a_server_error_is_tried_three_times_and_is_no_refusal(plan, server, pauses, headers, expected):
    server.script = in_order(Fail(500, "Broken", headers))
    result = rebut.duel(plan, agents=["openai:m"])
    assert (result.status, result.exit_status, len(server.requests)) == ("interrupted", 4, 3)
    assert pauses == expected
    assert "Broken" in result.reason
    server.script = always()
    assert rebut.resume(result.id).outcome == "MAX_TURNS"


@pytest.mark.parametrize("status", [429, 503, 529])
def test_a_busy_provider_is_waited_for_longer_and_by_a_varied_time(plan, server, pauses, status):
    server.script = in_order(*[Fail(status)] * 4, always())
    assert rebut.duel(plan, agents=["openai:m"]).outcome == "MAX_TURNS"
    assert pauses == pytest.approx([5, 15, 30, 60], rel=0.25)
    assert pauses != [5, 15, 30, 60]


def test_a_long_pause_is_reported_and_not_sat_out(plan, server, pauses):
    server.script = in_order(Fail(429, headers={"Retry-After": "3600"}))
    result = rebut.duel(plan, agents=["openai:m"])
    assert (len(server.requests), pauses) == (1, [])
    assert "a pause of 3600 s, until 2" in result.reason


def test_the_calls_of_a_turn_that_fails_are_in_the_usage(plan, server):
    server.script = in_order(Call("read", {"path": "plan.md"}), Fail(400))
    result = rebut.duel(plan, agents=["openai:m"])
    assert (result.status, result.seats[0]["usage"]["input_tokens"]) == ("interrupted", 100)
