"""A seat may be able to reach the page, so the page shows nothing that a seat may not see."""

import re
from html import unescape

import pytest
from support import reviews
from support.pages import first_message, get, say

from rebut.commands.project import Project
from rebut.web.card import saved_html

SECRET = "Only its author knows this."


@pytest.fixture
def everything(page, review, project, tmp_path):
    """All that can be had from the page, by any route."""

    def read():
        card = get(page.url("review")).text
        files = [get(page.url() + unescape(link)).text for link in re.findall(r'href="/(record[^"]+)', card)]
        with Project(project) as opened:
            (tmp_path / "saved.html").write_text(saved_html(opened, "review"))
        streams = [first_message(f"{page.url()}events{query}") for query in ("", "?task_id=review")]
        assert files
        return "\n".join([card, *files, *streams, (tmp_path / "saved.html").read_text()])

    return read


def evaluate(pro):
    for seat, turn in {"pro": pro, "con": reviews.NOTHING, "devils-advocate": reviews.NOTHING}.items():
        assert say("review", seat, turn)


def test_an_evaluation_is_sealed_until_every_debater_has_answered(everything):
    assert say("review", "pro", reviews.raises(reviews.finding(claim=SECRET)))
    assert say("review", "con", reviews.NOTHING)

    assert "stays sealed" in everything()
    assert SECRET not in everything()
    assert "Found nothing" not in everything()

    assert say("review", "devils-advocate", reviews.NOTHING)

    assert SECRET in everything()


def test_so_is_a_refusal_which_repeats_part_of_the_turn(everything):
    assert not say("review", "pro", reviews.raises(reviews.finding(accused=reviews.quote(SECRET))))

    assert SECRET not in everything()

    evaluate(reviews.NOTHING)

    assert SECRET in everything()


def test_so_are_a_challenge_and_the_first_of_two_rulings(everything):
    evaluate(reviews.raises(reviews.finding()))
    assert say("review", "con", reviews.responds("doubt", reason=SECRET))

    assert SECRET not in everything()

    assert say("review", "pro", reviews.SIGN_OFF)
    assert say("review", "devils-advocate", reviews.responds("doubt"))
    assert say("review", "synthesizer", reviews.rules("stands"))

    assert SECRET in everything()
    assert "It stands." not in everything()

    assert say("review", "synthesizer", reviews.rules("stands"))

    assert "It stands." in everything()
