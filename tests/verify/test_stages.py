"""Seats that work at once, blind to each other, and what happens when one fails."""

import asyncio
from pathlib import Path

import pytest
from support import command
from support.agents import HANG
from support.reviews import (
    NOTHING,
    SIGN_OFF,
    finding,
    quote,
    raises,
    responds,
    review,
    rules,
    seats,
    standings,
    verdict,
)

import rebut


def phases(agent):
    return [(brief.phase, brief.round) for brief in agent.briefs]


def test_the_framed_question_stands_beside_the_users_words():
    agents = seats()
    result = review(agents, question="Can we trust the totals?", effort="thorough")
    for text in (result.conclusion, agents[0].briefs[0].prompt):
        assert "Can we trust the totals?" in text
        assert "Is a total ever wrong?" in text


def test_the_debaters_of_a_round_work_at_the_same_time():
    everyone = asyncio.Barrier(3)

    async def together(brief):
        await everyone.wait()
        return NOTHING if brief.phase == "evaluate" else SIGN_OFF

    agents = seats([together], [together], [together])
    assert review(agents, effort="thorough", turn_timeout=60).outcome == "SAFE"


def test_an_evaluation_is_hidden_from_other_seats_and_onlookers_until_all_are_in():
    seen = []

    async def late(brief):
        while (now := await asyncio.to_thread(rebut.show, brief.debate)).turns < 2:
            await asyncio.sleep(0.01)
        files = [path.read_text() for path in Path(now.record).iterdir()]
        seen.extend([now.text, str(now.to_json(transcript=True)), *files])
        return "not yet"

    agents = seats(pro=[late, NOTHING, SIGN_OFF], con=[raises(finding(claim="MARKER")), SIGN_OFF])
    review(agents)
    first, again, challenge, *_ = agents[0].briefs
    assert not any("MARKER" in text for text in (*seen, first.prompt, again.prompt))
    assert "MARKER" in challenge.prompt


def test_the_first_ruling_is_sealed_until_the_second_is_in():
    async def peek(brief):
        seen.append(str((await asyncio.to_thread(rebut.show, brief.debate)).to_json(transcript=True)))
        return rules("stands")

    seen = []
    assert standings(
        review(seats(con=[raises(finding()), SIGN_OFF], synthesizer=[peek]), effort="thorough")
    ) == {"F1": "upheld"}
    assert "It stands." not in seen[1]


def test_a_refused_turn_comes_back_with_the_reason():
    agents = seats(
        pro=[NOTHING, responds("refute", quote("return abs(total)")), SIGN_OFF], con=[raises(finding())]
    )
    review(agents)
    assert "nearest real line" in " ".join(agents[0].briefs[2].rejected)


@pytest.mark.ci
def test_a_turn_that_is_sent_twice_does_not_pass_for_the_next_rounds():
    id = review(["open"], debaters=2, effort="thorough", detach=True).id
    for turn in (NOTHING, {"signoff": False}):
        rebut.say(id, "pro", turn)
        printed = command.rebut("wait", id, "--as", "con").out
        rebut.say(id, "con", turn)
    assert "--phase challenge --round 1 <<" in printed
    again = rebut.say(id, "con", turn, phase="challenge", round=1)
    assert (again.accepted, "already accepted" in again.rejected[0]) == (False, True)
    rebut.cancel(id)


def test_invented_code_cannot_block_and_its_author_does_not_count_as_having_reviewed():
    result = review(seats(con=[raises(finding(accused=quote("eval(discount)")))]))
    assert (standings(result), verdict(result)) == ({}, ("NEEDS_HUMAN", "LOW", 3))
    assert "Did not finish" in result.reason


@pytest.mark.parametrize("excuse", ["I could not read the diff.", "Sorry, I got {} for the diff."])
def test_a_review_that_never_happened_is_not_a_pass(excuse):
    assert verdict(review(seats(pro=[excuse]))) == ("NEEDS_HUMAN", "LOW", 3)


@pytest.mark.ci
@pytest.mark.parametrize("failure", [HANG, rebut.AgentError("No credit.")], ids=["hangs", "fails"])
def test_an_interrupted_verify_resumes_without_repeating_a_finished_call(failure):
    async def once_all_are_asked(brief):
        # The seat that ends a round is asked a moment after the others, and never after an interruption.
        while any(len(debater.briefs) < 2 for debater in agents[:3]):
            await asyncio.sleep(0.01)
        return failure

    agents = seats(con=[NOTHING, once_all_are_asked])
    stopped = review(agents, effort="thorough", turn_timeout=2)
    assert (stopped.status, stopped.outcome, stopped.exit_status) == ("interrupted", None, 4)
    fresh = seats(con=[SIGN_OFF])
    assert rebut.resume(stopped.id, agents=fresh, turn_timeout=60).outcome == "SAFE"
    assert [phases(agent) for agent in fresh] == [[], [("challenge", 1)], [], [], []]
