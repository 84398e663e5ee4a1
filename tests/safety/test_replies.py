"""A right answer is read, however it is wrapped, typed or encoded."""

import json

import pytest
from support import reviews
from support.agents import program
from support.checkouts import write

import rebut
from rebut.core.answers import Refusal, parse
from rebut.formats.pair.events import Defence


@pytest.mark.parametrize("code", ['`{"limit": limit}`', '```python\nget({"limit": limit})\n```'])
def test_code_in_the_prose_is_not_a_broken_turn(code):
    assert parse(f'It sends\n{code}\n```json\n{{"summary": "Done."}}\n```', Defence).summary == "Done."


def test_a_broken_turn_in_backticks_is_still_refused():
    with pytest.raises(Refusal, match="broken"):
        parse('`{"note": oops, "refutes": [{"summary": "A piece."}]}`', Defence)


def test_straight_quotes_cite_curly_ones_and_windows_1252_is_read(project, tmp_path):
    write(project, {"shop.py": reviews.BUGGY + "# It\u2019s \u201cnever\u201d negative.\n"})
    claim = "The café\u2019s total is négative \u2013 it costs 5 € too much."
    found = reviews.finding(claim=claim, violates=reviews.quote('It\'s "never" negative.', 4))
    turns = {"evaluate": reviews.raises(found), "challenge": reviews.responds("agree")}
    replies = {phase: json.dumps(turn, ensure_ascii=False).encode("cp1252") for phase, turn in turns.items()}
    agent = program(tmp_path, f"sys.stdout.buffer.write({replies!r}[brief['phase']])")
    result = rebut.verify(None, ["shop.py"], agents=[agent], effort="quick")
    assert reviews.found(result, "claim") == [(claim,)]
