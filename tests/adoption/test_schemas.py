"""The published schemas are true. `pytest tests/adoption --inline-snapshot=fix` rewrites those of turns."""

import json
from pathlib import Path

import jsonschema
import pytest
from inline_snapshot import external_file
from support import debates, pairs
from support.agents import Scripted

import rebut

SCHEMAS = Path(__file__).parents[2] / "schemas"
RESULT = json.loads((SCHEMAS / "result.json").read_text())


@pytest.mark.parametrize("format", debates.FORMATS)
def test_every_brief_holds_the_published_schema_and_every_result_fits_its_own(format, project):
    agent = Scripted(debates.answer)
    stopped = debates.begin(format, debates.prepare(project), Scripted(rebut.AgentError("No credit.")))
    result = rebut.resume(stopped.id, agents=[agent])
    for phase, schema in {brief.phase: brief.schema for brief in agent.briefs}.items():
        assert schema == external_file(SCHEMAS / f"turns/{phase}.json")
    for shown in (stopped.to_json(), result.to_json(transcript=True)):
        jsonschema.validate(shown, RESULT)


def test_the_tiebreakers_schema_is_published_too(project):
    tiebreaker = Scripted(pairs.decides("accept"))
    pairs.shop(project)
    pairs.debate([pairs.BUILD], [pairs.REJECT], tiebreaker, max_rounds=1, escalation="tiebreaker")
    assert tiebreaker.briefs[0].schema == external_file(SCHEMAS / "turns/tiebreaker.json")
