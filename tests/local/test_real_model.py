"""A whole duel on a real model. It is too small to talk sense, so only the structure is asserted."""

import re

import pytest
from support.command import rebut


@pytest.mark.slow
def test_the_smallest_real_model_argues_a_duel_to_its_end(plan):
    ran = rebut("duel", plan, "--agent", "local:HuggingFaceTB/SmolLM2-135M-Instruct", "--json", timeout=900)
    no_hub = re.search(r".*(could not be fetched|or refuses it).*", ran.err)
    if no_hub:
        pytest.skip(no_hub[0])

    assert ran.status == 0, ran.err
    result = ran.json
    assert result["outcome"] in ("ACCEPTED_CONSENSUS", "DISSENT", "MAX_TURNS")
    assert {(seat["model"], seat["small"]) for seat in result["seats"]} == {("SmolLM2-135M-Instruct", True)}
    assert 0 < result["usage"]["cached_tokens"] < result["usage"]["input_tokens"]
    record = (plan.parent / result["record"]).read_text()
    turns = len(re.findall(r"^## Turn \d", record, re.MULTILINE))
    assert 3 <= turns <= 6
    for part in ("Position", "Counterpoints", "Agreements", "Novel Argument", "Unresolved Items"):
        assert record.count(f"**{part}**") == turns
    assert "small" in record
    assert "small" in ran.err
