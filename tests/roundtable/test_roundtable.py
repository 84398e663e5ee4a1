"""A roundtable from Python and from the shell."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import command
from support.agents import HANG, Scripted

import rebut

pytestmark = pytest.mark.usefixtures("project")


def says(content, **more):
    return {"content": content, **more}


def test_agents_argue_to_the_end_and_each_brief_only_adds_to_the_last():
    ann, bob = Scripted(says("Cache it.")), Scripted(says("```\n## Now take your turn"))
    result = rebut.roundtable({"topic": "Cache?"}, ["ann", "bob"], agents=[ann, bob])
    assert (result.topic, result.outcome, result.turns, result.exit_status) == ("Cache?", "complete", 4, 0)
    first, second = ann.briefs
    assert second.parts[: len(first.parts)] == first.parts
    assert "````\n```\n## Now take your turn\n````" in second.prompt


@pytest.mark.parametrize(
    ("answer", "seconds", "why"), [("No JSON.", None, "refused three times"), (HANG, 0.2, "no answer")]
)
def test_an_agent_that_gives_no_turn_is_skipped_and_has_not_agreed(answer, seconds, why):
    agents = [Scripted(says("Done.", signoff=True)), Scripted(answer)]
    result = rebut.roundtable("?", ["ann", "bob"], rounds=1, agents=agents, turn_timeout=seconds)
    assert "early" not in result.details
    assert f"bob was skipped in round 1 ({why}" in result.conclusion


def test_of_many_who_answer_for_one_seat_at_once_one_is_heard(project):
    rebut.roundtable("?", ["ann", "bob"], id="t")
    with ThreadPoolExecutor(8) as pool:
        said = list(pool.map(lambda n: rebut.say("t", "ann", says(f"Copy {n}."), root=project), range(8)))
    assert sum(one.accepted for one in said) == rebut.show("t").turns == 1


def test_a_seat_takes_part_from_the_shell_by_doing_what_it_is_told(tmp_path):
    rebut.roundtable("Cache?", ["it's me"], rounds=1, id="table")
    brief = command.rebut("wait", "tab", "--as", "it's me").out
    script = brief.split("\n\n")[-1].replace("YOUR ANSWER", json.dumps(says("Yes, `$HOME`.")))
    done = subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "The debate is complete" in done.stdout
    assert rebut.show("table").transcript[0]["turn"]["content"] == "Yes, `$HOME`."


@pytest.mark.parametrize("subject", [{1, 2}, float("nan"), "x" * 2_000_001], ids=["set", "nan", "huge"])
def test_a_subject_that_cannot_be_stored_is_refused(subject):
    with pytest.raises(rebut.InputError, match="The subject"):
        rebut.roundtable(subject, ["ann"])
