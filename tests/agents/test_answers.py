"""What may stand around a turn's JSON: reasoning and harmless prose, but no contradiction."""

import json

import pytest
from support import duels
from support.agents import Scripted, program
from support.model_server import in_order

import rebut
from rebut.core.answers import MAX_ANSWER_CHARS, Refusal, parse
from rebut.formats import format_named

ACCEPT = {"verdict": "ACCEPT", "reasoning": "It holds."}
REJECT = {"verdict": "REJECT", "reasoning": "It fails."}


def read(text, turn=ACCEPT, format="pair", phase="adversarial"):
    return parse(text.replace("TURN", json.dumps(turn)), format_named(format).rules().phases[phase])


@pytest.mark.parametrize(
    "text",
    [
        "I would send TURN if it were tested. It is not. **REJECT**",
        "I would send `TURN` if it were tested.",
        "If it were tested, I would answer TURN",
        "I cannot send TURN. The tests are missing.",
        "TURN would be wrong here.",
        "TURN\n\n**Reject**",
        "Verdict: reject\n```json\nTURN\n```",
        "REJECT\nTURN",
        "TURN\nOn reflection my verdict is CONDITIONAL_ACCEPT.",
        "TURN\nIt is not tested, so I must reject it.",
        "TURN\nActually, REJECT: the tests do not pass.",
        "TURN\nREJECT because it was never tested.",
        "I can't accept this change.\nTURN",
    ],
)
def test_prose_that_contradicts_its_json_is_no_turn(text):
    with pytest.raises(Refusal, match="contradicts"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "Here is my answer:\n```json\nTURN\n```\nTell me if you need more.",
        "Here is what I would send: TURN",
        "**ACCEPT**\nTURN",
        "I see no reason to REJECT. TURN",
        "I would REJECT if the tests failed, and they pass.\nTURN",
        "My last verdict was REJECT. The fix is in.\nTURN",
        "REJECT? No.\nTURN",
        "Round 1: REJECT\nNow: ACCEPT\nTURN",
        "The choice is REJECT or REGRESS or ACCEPT.\nTURN",
        "The parser should reject empty input, and it does. TURN",
        "I reject the idea that this is slow.\nTURN",
        "The firewall's default rule is REJECT, as the issue asks.\nTURN",
        "The program printed:\n```\nREJECT\n```\nTURN",
        "> REJECT\n\nTURN",
        'Given {"id": 1} it works. TURN',
    ],
)
def test_harmless_prose_is_read(text):
    assert read(text).verdict == "ACCEPT"


def test_every_kind_of_decision_is_held_to_its_prose():
    agrees = {"responses": [{"finding": "F1", "stance": "agree", "reason": "It fails."}]}
    contradictions = [
        ("TURN\nFinal answer: ACCEPT", REJECT),
        ("F1: refute\nTURN", agrees, "verify", "challenge"),
        ("I found a serious bug in pay().\nTURN", {"findings": []}, "verify", "evaluate"),
        ("TURN\nStance: ACCEPTING_CONSENSUS", duels.turn(), "duel", "duel"),
    ]
    for case in contradictions:
        with pytest.raises(Refusal, match="contradicts"):
            read(*case)
    assert read("I found a bug there too. F1: agree\nTURN", agrees, "verify", "challenge").responses
    assert not read("I found no bug.\nTURN", {"findings": []}, "verify", "evaluate").findings


@pytest.mark.parametrize(
    "prose",
    [
        "I could not read the diff, so I reviewed nothing.",
        "I wasn't able to open any of the changed files.",
        "Unable to access the code: permission denied.",
        "I can't see the diff you mention.",
        "The patch could not be read.",
        "I have not reviewed the changes.",
    ],
)
def test_a_seat_that_says_it_could_not_read_the_code_must_list_it_as_unread(prose):
    with pytest.raises(Refusal, match="nothing under `unread`"):
        read(f"{prose}\nTURN", {"findings": []}, "verify", "evaluate")
    assert read(f"{prose}\nTURN", {"unread": ["pay.py"]}, "verify", "evaluate").unread


@pytest.mark.parametrize(
    "prose",
    [
        "I could not see any problem.",
        "I cannot see the change breaking a caller.",
        "I read nothing that worries me.",
    ],
)
def test_a_seat_that_saw_no_fault_is_not_taken_for_one_that_saw_no_code(prose):
    assert not read(f"{prose}\nTURN", {"findings": []}, "verify", "evaluate").findings


@pytest.mark.parametrize(
    "reasoning",
    [
        '<think>The shape is {"verdict": "REJECT", "reasoning": "..."}. REJECT</think>',
        'The shape is {"verdict": "ACCEPT" | "REJECT", ...}\n</think>\n\n',
        'An open string: {"verdict": "</think>',
        '<thinking>{"verdict": "REJECT"}</thinking><thinking>{"verdict": </thinking>',
        '[THINK]{"verdict": "REJECT"}[/THINK]',
        '{"a": ' * 500 + "</think>",
    ],
    ids=range(6),
)
def test_reasoning_is_passed_over(reasoning):
    assert read(f"{reasoning}TURN").verdict == "ACCEPT"


@pytest.mark.parametrize("text", ["<think>TURN</think>", "TURN</think>I am not sure.", "<think>Perhaps TURN"])
def test_a_draft_inside_the_reasoning_is_no_turn(text):
    with pytest.raises(Refusal):
        read(text)


@pytest.mark.parametrize("text", ["TURN", "Hm.</think>TURN", "TURN It handles `</think>` well."])
def test_a_turn_may_speak_of_the_tags(text):
    words = "It strips <think>x</think> well."
    assert read(text, ACCEPT | {"reasoning": words}).reasoning == words


@pytest.mark.parametrize("filler", ["</think>", "if would send ", "*", "```", "a. ", "> "])
def test_the_longest_answer_is_read_whatever_fills_it(filler):
    assert read(filler * ((MAX_ANSWER_CHARS - 100) // len(filler)) + ".\nTURN").verdict == "ACCEPT"


@pytest.mark.parametrize("kind", ["python", "cmd", "api"])
@pytest.mark.parametrize("opening", ["<think>", ""])
def test_any_kind_of_agent_may_reason_first(kind, opening, plan, server, tmp_path):
    turn = duels.script()["critic 1"] | {"position": "It keeps <think>this</think> text."}
    said = f'{opening}They want {{"stance": "..."}}.</think>{json.dumps(turn)}'
    server.script = in_order(said)
    agent = {"python": Scripted(said), "cmd": program(tmp_path, f"print({said!r})"), "api": "openai:m"}[kind]
    result = rebut.duel(plan, agents=[agent, Scripted("No turn.")])
    assert (result.turns, result.seats[0]["usage"]["calls"]) == (1, 1)
    assert "this" in rebut.show(result.id).text.partition("It keeps")[2][:30]
