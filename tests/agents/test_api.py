import re
import socket

import pytest
from support.briefs import brief
from support.model_server import Call, CutOff, Fail, HangUp, ModelServer, in_order

from rebut.agents.base import Binding
from rebut.agents.providers import USUAL_MODELS, build
from rebut.agents.providers.agent import MAX_TOOL_ROUNDS
from rebut.core.steps import Access
from rebut.errors import AgentError, InputError

KEY = "sk-dummy-0123456789"
TURN = '{"said": "yes"}'
MODELS = {
    "anthropic": "claude-sonnet-4-6",
    "openai-responses": "gpt-5.6-sol",
    "openai": "some-model",
    "google": "gemini-3.8-flash",
    "openrouter": "anthropic/claude-sonnet-4.6",
    "ollama": "qwen3:8b",
    "deepseek": "deepseek-chat",
    "groq": "some-model",
}
every_provider = pytest.mark.parametrize("provider", MODELS)


@pytest.fixture
def server():
    with ModelServer(in_order(TURN)) as server:
        yield server


@pytest.fixture
def agent(server, monkeypatch):
    monkeypatch.setenv("MY_PASS", KEY)

    def agent(provider="openai", **config):
        config = {"base_url": server.url, "api_key_env": "MY_PASS"} | config
        return build(Binding(f"{provider}:{MODELS[provider]}", provider, MODELS[provider], **config))

    return agent


async def failure(agent, workspace):
    with pytest.raises(AgentError) as caught:
        await agent.speak(brief(), workspace)
    return caught.value


@every_provider
async def test_a_turn_is_one_call(provider, agent, server, workspaces):
    reply = await agent(provider).speak(brief(), workspaces())
    [request] = server.requests
    assert (reply.answer, reply.model) == (TURN, MODELS[provider])
    assert (reply.usage.calls, reply.usage.tokens, reply.usage.cached_tokens) == (1, 120, 40)
    assert request.prompt == brief().prompt
    assert request.tools == {"read", "grep", "glob"}
    assert any(KEY in value for value in request.headers.values())


@every_provider
async def test_tools_reach_the_project_and_nothing_else(provider, agent, server, workspaces):
    reads = [Call("read", {"path": path}) for path in ("notes.md", "../outside.txt", ".env")]
    server.script = in_order(*reads, Call("shell", {"command": "ls"}), Call("read", {"file": 1}), TURN)
    reply = await agent(provider, context=32_000).speak(brief(), workspaces())
    inside, *refused = server.requests[-1].results
    assert "3| Pay twice." in inside
    assert [result.startswith("Error: ") for result in refused] == [True] * 4
    assert "swordfish" not in str(server.requests[-1].body)
    assert reply.usage.calls == 6


@every_provider
async def test_a_rate_limit_says_when_to_try_again(provider, agent, server, workspaces):
    server.script = in_order(Fail(429, "Slow down", {"Retry-After": "7"}))
    error = await failure(agent(provider), workspaces())
    assert (error.retry, error.retry_after, len(server.requests)) == (True, 7, 1)
    assert "Slow down" in str(error)


@every_provider
async def test_a_server_error_is_left_to_the_runner_to_retry(provider, agent, server, workspaces):
    server.script = in_order(Fail(500))
    assert (await failure(agent(provider), workspaces())).retry
    assert len(server.requests) == 1


@every_provider
async def test_a_refused_key_is_named_but_not_shown_or_retried(provider, agent, server, workspaces):
    server.script = in_order(Fail(401, f"{KEY} is not a key"))
    error = await failure(agent(provider), workspaces())
    assert not error.retry
    assert "Check MY_PASS" in str(error)
    assert KEY not in str(error)


@every_provider
@pytest.mark.parametrize("ending", [CutOff(TURN), HangUp(TURN), ""], ids=["tokens", "connection", "empty"])
async def test_a_reply_that_is_not_whole_is_never_a_turn(provider, ending, agent, server, workspaces):
    server.script = in_order(ending)
    assert (await failure(agent(provider), workspaces())).retry


async def test_a_server_that_is_down_is_named(agent, workspaces):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        error = await failure(agent(base_url=f"http://me:hunter2@{address}"), workspaces())
    assert error.retry
    assert address in str(error)
    assert "hunter2" not in str(error)


async def test_a_retry_goes_on_from_the_call_that_failed(agent, server, workspaces):
    server.script = in_order(Call("glob", {"pattern": "*.py"}), Fail(503), TURN)
    seated = agent()
    await failure(seated, workspaces())
    reply = await seated.speak(brief(), workspaces())
    assert server.requests[-1].results == ["src/pay.py"]
    assert reply.usage.calls == 2


@every_provider
async def test_a_later_turn_adds_only_what_is_new(provider, agent, server, workspaces):
    seated = agent(provider)
    await seated.speak(brief("Rules."), workspaces())
    reply = await seated.speak(brief("Rules.", "News."), workspaces())
    assert server.requests[1].prompt == "News.\n\nAnswer now."
    assert server.requests[1].text.count("Rules.") == 1
    assert reply.usage.tokens == 120


async def test_a_brief_that_does_not_extend_the_last_starts_afresh(agent, server, workspaces):
    seated = agent()
    await seated.speak(brief("Rules.", "A, then B."), workspaces())
    await seated.speak(brief("Rules.", "B, then A."), workspaces())
    assert server.requests[1].text == "Rules.\n\nB, then A.\n\nAnswer now."


@pytest.mark.parametrize("provider", ["anthropic", "openrouter"])
async def test_the_parts_that_seats_share_are_marked_for_caching(provider, agent, server, workspaces):
    whole = brief("Rules.", "Subject.", "Side.", "Turn.")
    server.script = in_order(Call("read", {"path": "notes.md"}), TURN)
    await agent(provider).speak(whole, workspaces())
    for request in server.requests:
        blocks = request.body["messages"][0]["content"]
        marked = [block["text"].strip() for block in blocks if "cache_control" in block]
        assert (marked[:2], request.prompt) == (["Rules.", "Subject."], whole.prompt)
        # The third is on the tools, and the fourth on the end of the conversation.
        assert str(request.body).count("cache_control") == 4


async def test_openai_gets_the_marks_in_its_own_words(agent, server, workspaces):
    await agent("openai-responses").speak(brief("Rules.", "Subject.", "Side."), workspaces())
    blocks = server.requests[0].body["input"][0]["content"]
    assert ["prompt_cache_breakpoint" in block for block in blocks[:2]] == [True, True]


@pytest.mark.parametrize(
    ("provider", "model"), [("openai-responses", "gpt-4.1"), ("openrouter", "qwen/qwen3")]
)
async def test_a_model_that_takes_no_marks_gets_none(provider, model, server, workspaces):
    await build(Binding("slot", provider, model, base_url=server.url)).speak(brief(), workspaces())
    assert not re.search("cache_control|breakpoint", str(server.requests[0].body))


async def test_a_slots_server_is_not_sent_the_providers_key(agent, server, workspaces, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    await agent(api_key_env=None).speak(brief(), workspaces())
    assert KEY not in str(server.requests[0].headers)


async def test_cost_is_reported_for_a_model_with_a_known_price(agent, workspaces):
    assert (await agent("anthropic").speak(brief(), workspaces())).usage.cost > 0
    assert (await agent("openai").speak(brief(), workspaces())).usage.cost is None


async def test_a_model_that_never_stops_calling_tools_is_warned_and_stopped(agent, server, workspaces):
    server.script = in_order(Call("read", {"path": "notes.md"}))
    assert "kept calling tools" in str(await failure(agent(), workspaces()))
    assert "Answer now" in server.requests[-1].results[-1]
    assert len(server.requests) == MAX_TOOL_ROUNDS + 3


async def test_a_model_that_cannot_call_tools_argues_without_them(agent, server, workspaces):
    server.script = lambda request: Fail(400, "gemma does not support tools") if request.tools else TURN
    assert (await agent("ollama").speak(brief(), workspaces())).answer == TURN


async def test_a_generative_seat_changes_files(agent, server, workspaces, code):
    server.script = in_order(Call("edit", {"path": "notes.md", "old": "twice", "new": "once"}), TURN)
    await agent().speak(brief(), workspaces(Access.WRITE))
    assert "Pay once." in (code / "notes.md").read_text()


async def test_ollama_is_never_sent_more_than_its_context(agent, server, workspaces, code):
    with pytest.raises(AgentError, match="OLLAMA_CONTEXT_LENGTH"):
        await agent("ollama").speak(brief("word " * 5000), workspaces())
    (code / "long.txt").write_text(("word " * 20 + "\n") * 400)
    server.script = in_order(Call("read", {"path": "long.txt"}), TURN)
    await agent("ollama").speak(brief(), workspaces())
    [result] = server.requests[-1].results
    assert len(result) < 4096 * 3
    assert "does not fit" in result


def test_room_follows_the_context(agent):
    assert agent("ollama").room == 1024
    assert agent("ollama", context=64_000).room == 32_000


async def test_the_usual_variable_points_openai_at_a_server_with_no_key(server, workspaces, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1/")
    await build(Binding("openai:m", "openai", "m")).speak(brief(), workspaces())
    assert server.requests[0].path == "/v1/chat/completions"


@pytest.mark.parametrize("provider", USUAL_MODELS)
def test_a_missing_key_names_its_variable(provider):
    with pytest.raises(InputError, match=r"Set [A-Z]+_API_KEY"):
        build(Binding(f"{provider}:m", provider, "m"))


@pytest.mark.parametrize(
    ("binding", "advice"),
    [
        (Binding("ollama", "ollama"), "ollama:MODEL"),
        (Binding("mine", "openai", "m", base_url="localhost:8000"), "not an address"),
        (Binding("mine", "ollama", "m", api_key_env="NOT_SET"), "Set NOT_SET"),
    ],
)
def test_a_bad_binding_says_what_to_change(binding, advice):
    with pytest.raises(InputError, match=advice):
        build(binding)


@pytest.mark.parametrize("provider", MODELS)
async def test_reasoning_effort_reaches_the_provider(provider, server, workspaces):
    model = {"deepseek": "deepseek-v4-pro"}.get(provider, MODELS[provider])
    for effort in (None, "low"):
        binding = Binding("mine", provider, model, base_url=server.url, reasoning_effort=effort)
        await build(binding).speak(brief(), workspaces())
    assert ["'low'" in str(request.body).lower() for request in server.requests] == [False, True]


def test_a_model_that_does_not_reason_refuses_an_effort(server):
    with pytest.raises(InputError, match="has no such setting"):
        build(Binding("mine", "openai-responses", "gpt-4.1", base_url=server.url, reasoning_effort="low"))


async def test_openrouters_own_router_gets_cache_marks(server, workspaces):
    seated = build(Binding("mine", "openrouter", "openrouter/auto", base_url=server.url))
    await seated.speak(brief("Rules.", "Subject.", "Side."), workspaces())
    assert str(server.requests[0].body).count("cache_control") == 4


@pytest.mark.parametrize(
    ("listed", "context", "room"),
    [
        ({"context_length": 64_000}, None, 32_000),
        ({"context_length": 64_000}, 8_000, 2_000),
        ({}, None, 1024),
    ],
)
async def test_ollama_is_asked_for_its_real_context(agent, server, listed, context, room):
    server.pages["/api/ps"] = {
        "models": [{"name": "other", "context_length": 9}, {"name": "qwen3:8b"} | listed]
    }
    seated = agent("ollama", context=context)
    await seated.prepare(print)
    assert seated.room == room


def test_only_a_model_that_is_known_to_call_tools_has_them(agent):
    assert [agent(each).has_tools for each in ("anthropic", "openai", "ollama")] == [True, False, False]
