import json
import re

import pytest
from support.agents import HANG, Scripted
from support.duels import always, quote, turn

import rebut

ACCEPT, DISSENT, OPEN = "ACCEPTING_CONSENSUS", "DISSENTING", "OPEN_TO_DEBATE"


def duel(plan, critic, defender, **options):
    return rebut.duel(plan, agents=[critic, defender], **options)


def test_consensus_takes_three_turns_because_the_opening_answers_nobody(plan):
    result = duel(plan, Scripted(always(ACCEPT)), Scripted(always(ACCEPT)))
    assert (result.outcome, result.turns, result.exit_status) == ("ACCEPTED_CONSENSUS", 3, 0)


def test_two_dissents_in_a_row_end_the_duel(plan):
    result = duel(plan, Scripted(always(DISSENT)), Scripted(always(DISSENT)))
    assert (result.outcome, result.turns, result.exit_status) == ("DISSENT", 3, 0)


@pytest.mark.parametrize(
    ("defender", "outcome"),
    [(always(), "MAX_TURNS"), (always(DISSENT), "DISSENT"), (always(blocking=True), "DISSENT")],
)
def test_the_sixth_turn_is_the_last(plan, defender, outcome):
    result = duel(plan, Scripted(always()), Scripted(defender))
    assert (result.outcome, result.turns) == (outcome, 6)


def test_a_participant_who_stops_answering_is_a_timeout_that_can_be_reopened(plan):
    result = duel(plan, Scripted(always(ACCEPT)), Scripted(HANG), turn_timeout=1)
    assert (result.outcome, result.turns, result.exit_status) == ("TIMEOUT", 1, 4)
    reopened = rebut.resume(result.id, agents=[Scripted(always(ACCEPT))], turn_timeout=60)
    assert (reopened.id, reopened.outcome, reopened.turns) == (result.id, "ACCEPTED_CONSENSUS", 3)


@pytest.mark.parametrize("nonsense", ["I agree!", "", "{}", '{"stance": "ACCEPTING_CONSENSUS"', "[" * 9999])
def test_three_refusals_in_a_row_invalidate_the_duel(plan, nonsense):
    defender = Scripted(nonsense)
    result = duel(plan, Scripted(always(ACCEPT)), defender)
    assert (result.outcome, result.exit_status, len(defender.briefs)) == ("INVALIDATED", 4, 3)


def test_an_accepted_turn_restores_a_seats_tries(plan):
    shaky = Scripted("no", "no", always(ACCEPT), "no", "no", always(ACCEPT))
    assert duel(plan, shaky, Scripted(always(ACCEPT))).outcome == "ACCEPTED_CONSENSUS"


def reasons_for(plan, bad, first=None):
    critic = Scripted(first or always(), bad, always())
    duel(plan, critic, Scripted(always()))
    return " ".join(critic.briefs[2].rejected)


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (turn("AGREEING"), "stance"),
        (turn(position="  "), "position: this must not be blank"),
        (turn(counterpoints=[]), "counterpoints: give at least one"),
        (turn(agreements=None), "agreements: give at least one"),
        (turn(unresolved=[]), "unresolved: give at least one"),
        (turn(counterpoints=[{"addresses": "a", "claim": "b"}]), "counterpoints[0]: give evidence"),
        (turn(new_argument={"claim": "Bare."}), "new_argument: give evidence"),
        (turn(ACCEPT, blocking=True), "cannot carry a blocking item"),
        (turn("CONVERGING", why_changed=None), "say what moved you from OPEN_TO_DEBATE to CONVERGING"),
        (turn(evidence=quote("cache them for a week")), "nearest real line is 4: We will cache them"),
        (turn(evidence=quote(path="../outside.md")), "outside the project"),
        (turn(evidence=quote(path="absent.md")), "no such file"),
        (turn(evidence={"kind": "turn", "number": 3}), "no turn 3"),
        (turn(evidence={"kind": "run", "command": "true"}), "runs no commands"),
        (turn(mood="fine"), "mood: there is no such field"),
    ],
)
def test_a_turn_that_breaks_a_rule_comes_back_with_the_reason(plan, bad, reason):
    assert reason in reasons_for(plan, bad)


def test_a_refusal_gives_every_reason(plan):
    reasons = reasons_for(plan, turn(ACCEPT, blocking=True, agreements=[], evidence=quote("invented")))
    assert all(word in reasons for word in ("blocking", "agreements", "invented"))


@pytest.mark.parametrize("again", ["the CACHE,  is stale", "A day is too long"])
def test_an_old_claim_is_not_new_in_other_case_spacing_or_punctuation(plan, again):
    first = turn(new_argument={"claim": "The cache is stale!", "evidence": [quote()]})
    repeat = turn(new_argument={"claim": again, "evidence": [quote()]})
    assert "turn 1 already made this claim" in reasons_for(plan, repeat, first)


@pytest.mark.parametrize("secret", [".env", "link.md", ".rebut/.gitignore"])
def test_a_refused_quote_reveals_nothing_of_a_hidden_file(plan, project, secret):
    (project / ".env").write_text("TOKEN=hunter2\n")
    (project / "link.md").symlink_to(".env")
    reasons = reasons_for(plan, turn(evidence=quote("TOKEN=", path=secret)))
    assert "may not read" in reasons
    assert "hunter2" not in reasons


def test_a_quote_is_found_whatever_its_spacing_and_its_line_is_corrected(plan):
    loose = quote("every   request. We will\ncache", line=99)
    result = duel(plan, Scripted(always(evidence=loose)), Scripted(always()))
    checked = result.transcript[0]["turn"]["new_argument"]["evidence"][0]
    assert (checked["line"], checked["result"]) == (3, "verified")


def test_another_file_is_frozen_when_it_is_first_cited(plan, project):
    notes = project / "notes.txt"
    notes.write_text("the old wording\n")
    cites = always(ACCEPT, evidence=quote("old wording", path="notes.txt"))

    def rewrite_then_cite(brief):
        notes.write_text("something else\n")
        return cites(brief)

    assert duel(plan, Scripted(cites), Scripted(rewrite_then_cite)).outcome == "ACCEPTED_CONSENSUS"


@pytest.mark.parametrize(
    "dressing", ["Here it is:\n```json\n%s\n```\nDone {ok}.", "%s", "I use {} often. %s"]
)
def test_a_turn_is_read_out_of_prose_and_fences(plan, dressing):
    dressed = Scripted(lambda brief: dressing % json.dumps(turn(ACCEPT)))
    assert duel(plan, dressed, dressed).outcome == "ACCEPTED_CONSENSUS"


def test_the_participants_start_from_different_sides_and_their_briefs_only_append(plan):
    critic, defender = Scripted(always(), model="model-one"), Scripted(always(), model="model-two")
    duel(plan, critic, defender)
    assert "**critic**" in critic.briefs[0].prompt
    assert "**defender**" in defender.briefs[0].prompt
    assert critic.briefs[0].parts[0] == defender.briefs[0].parts[0]
    first, last = critic.briefs[0].parts, critic.briefs[-1].parts
    assert (last[: len(first)], len(last)) == (first, len(first) + 4)
    assert "model-two" not in critic.briefs[-1].prompt


def test_a_brief_narrows_the_search_only_to_a_topic_that_the_user_chose(plan):
    for topic in (None, "What does it cost?"):
        agent = Scripted(always(ACCEPT))
        duel(plan, agent, agent, topic=topic)
        assert ("The user chose this topic" in agent.briefs[0].prompt) == bool(topic)


@pytest.mark.parametrize(("name", "heading"), [("plan.rst", "{}\n~~~~~~~~~~~~"), ("plan.adoc", "== {}")])
def test_a_seat_with_little_room_gets_the_section_on_the_topic_in_any_markup(project, name, heading):
    parts = [*(f"Part {n}" for n in range(40)), "Eviction", "Thanks"]
    (project / name).write_text("".join(f"{heading.format(part)}\n\nWords.\nMore.\n\n" for part in parts))
    agent = Scripted("nonsense", room=400)
    duel(project / name, agent, agent, topic="Eviction")
    shown = re.sub(r"(?m)^\d+\| ", "", agent.briefs[0].prompt)
    assert f"```\n{heading.format('Eviction')}\n\nWords.\nMore." in shown
