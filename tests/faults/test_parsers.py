"""Whatever a parser is given, it gives a result or a clear error."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import duels, pairs, reviews

import rebut
from rebut.core.answers import Refusal, parse
from rebut.formats import format_named
from rebut.formats.pair.ratchet.workflow import Workflow

PIECES = st.sampled_from([*'{}[]":,=#*&!|>-\\\n\r\t\0 .', "null", "1e999", "\\ud800", "\ufeff", "9" * 5000])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)
CONFIG = 'agents = ["a"]\nturn_timeout = 60\n\n[slots.a]\nagent = "open"\n'
WORKFLOW = (
    'max_rounds: 3\npairs:\n  - name: api\n    scope: "*.py"\nguards:\n  - name: t\n    command: "true"\n'
)


@st.composite
def mangled(draw, text):
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(PIECES) + text[at + draw(st.integers(0, 8)) :]
    return text


@st.composite
def retyped(draw, value):
    """The same JSON, with any value at one place in it."""
    if not isinstance(value, dict | list) or not value or not draw(st.integers(0, 4)):
        return draw(VALUES)
    copy = value.copy()
    place = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy[place] = draw(retyped(value[place]))
    return copy


@pytest.fixture
def fuzz(size):
    def run(strategy, check):
        @settings(max_examples=size(60, 3000))
        @given(strategy)
        def each(example):
            check(example)

        each()

    return run


@pytest.mark.parametrize(
    ("format", "phase", "turn"),
    [
        ("duel", "duel", duels.turn()),
        ("verify", "challenge", reviews.responds("agree", reviews.REPRODUCTION)),
        ("pair", "adversarial", pairs.PROVEN | {"conditions_met": [1]}),
    ],
)
def test_any_reply_is_a_turn_that_can_be_stored_or_a_refusal(fuzz, format, phase, turn):
    kind = format_named(format).rules().phases[phase]

    def check(reply):
        with suppress(Refusal):
            parsed = parse(reply, kind)
            assert kind.model_validate_json(parsed.model_dump_json()) == parsed

    fuzz(mangled(json.dumps(turn)) | retyped(turn).map(json.dumps), check)


def test_any_config_is_read_or_named(fuzz, plan, project):
    def check(text):
        (project / "rebut.toml").write_text(text)
        try:
            rebut.join(plan, "Ann")
        except rebut.InputError as error:
            assert "rebut.toml" in str(error)

    fuzz(mangled(CONFIG), check)


def test_any_workflow_is_read_or_named(fuzz, project):
    (project / ".ratchet").mkdir()

    def check(text):
        (project / ".ratchet/workflow.yaml").write_text(text)
        try:
            Workflow.load(project)
        except rebut.InputError as error:
            assert "workflow.yaml" in str(error)

    fuzz(mangled(WORKFLOW), check)


def test_any_folder_of_another_tool_can_be_listed_and_shown(fuzz, project):
    id = pairs.foreign(project, verdict="ACCEPT", files=["a.py"], conditions=["Test it."], decided_by="human")
    folder, meta = pairs.folder_of(project, id), pairs.meta_of(project, id)

    def check(texts):
        (folder / "meta.json").write_text(texts[0])
        (folder / "rounds/round-1-adversarial.md").write_text(texts[1])
        assert [debate.id for debate in rebut.debates()] == [id]
        assert "Proposal 1." in rebut.show(id).text

    round_file = mangled('## Verdict\n\n**REJECT**\n\n```json\n{"verdict": "ACCEPT"}\n```\n')
    fuzz(st.tuples(mangled(json.dumps(meta)) | retyped(meta).map(json.dumps), round_file), check)
