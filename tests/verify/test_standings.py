"""From what the seats said to each finding's standing, and to the verdict."""

import pytest
from support.reviews import (
    CHECK,
    CLAMP,
    NOTHING,
    PROMISE,
    REPRODUCTION,
    SIGN_OFF,
    finding,
    raises,
    responds,
    review,
    rules,
    seats,
    standings,
    verdict,
)

AGREE, DOUBT, REFUTE = responds("agree"), responds("doubt"), responds("refute", PROMISE)
STANDS, FALLS = rules("stands"), rules("falls", PROMISE)
SHOWN, TOLD = finding(REPRODUCTION), finding()
FIXED = finding(REPRODUCTION, fix=CLAMP)


def argued(claim, *, pro=AGREE, advocate=AGREE, author=SIGN_OFF, rulings=(), **facts):
    agents = seats(
        pro=[NOTHING, pro],
        con=[raises(claim), author],
        advocate=[NOTHING, advocate],
        synthesizer=rulings,
        **facts,
    )
    return review(agents, effort="thorough"), agents[-1]


@pytest.mark.parametrize(
    ("claim", "debate", "standing"),
    [
        (SHOWN, {}, "proven"),
        (FIXED, {"pro": DOUBT, "advocate": responds("refute")}, "proven"),
        (SHOWN, {"pro": DOUBT, "advocate": responds("refute")}, "unresolved"),
        (SHOWN, {"pro": REFUTE}, "unresolved"),
        (FIXED, {"pro": REFUTE, "rulings": [STANDS]}, "proven"),
        (SHOWN, {"pro": REFUTE, "rulings": [STANDS]}, "upheld"),
        (SHOWN, {"pro": REFUTE, "rulings": [FALLS]}, "dismissed"),
        (SHOWN, {"pro": REFUTE, "rulings": [rules("falls")]}, "unresolved"),
        (SHOWN, {"pro": REFUTE, "rulings": [STANDS, FALLS]}, "unresolved"),
        (SHOWN, {"pro": DOUBT, "author": responds("withdraw")}, "unresolved"),
        (SHOWN | {"violates": None}, {"pro": DOUBT}, "unresolved"),
        (SHOWN | {"violates": "question"}, {"pro": DOUBT}, "proven"),
        (TOLD, {}, "upheld"),
        (TOLD, {"pro": DOUBT}, "unresolved"),
        (TOLD, {"pro": SIGN_OFF}, "unresolved"),
        (TOLD, {"pro": DOUBT, "rulings": [STANDS]}, "upheld"),
        (TOLD, {"author": responds("withdraw")}, "dismissed"),
        (TOLD, {"small": True}, "unresolved"),
        (finding(CHECK), {"rulings": [STANDS]}, "unresolved"),
    ],
    ids=[
        "reproduced",
        "words do not contest a run that has a control",
        "words contest one that has none",
        "contested",
        "contested and ruled to stand",
        "no ruling proves a run that has no control",
        "ruled to fall",
        "a fall needs evidence",
        "a flip is no ruling",
        "withdrawn but reproduced",
        "no requirement",
        "the question is the requirement",
        "all agree",
        "one doubts",
        "silence is not agreement",
        "ruled to stand",
        "withdrawn",
        "a small model upholds nothing",
        "its run passed",
    ],
)
def test_a_findings_standing_decides_the_verdict(claim, debate, standing):
    result, _ = argued(claim, **debate)
    assert standings(result) == {"F1": standing}
    assert (
        verdict(result)
        == {
            "proven": ("RISKY", "HIGH", 1),
            "upheld": ("RISKY", "MEDIUM", 1),
            "unresolved": ("NEEDS_HUMAN", "LOW", 3),
            "dismissed": ("SAFE", "MEDIUM", 0),
        }[standing]
    )


def test_a_minor_finding_blocks_nothing_even_when_proven():
    result, _ = argued(SHOWN | {"severity": "minor"})
    assert (standings(result), result.outcome) == ({"F1": "proven"}, "SAFE")


def test_a_reproduction_that_nobody_had_a_turn_to_answer_goes_to_the_synthesizer():
    agents = seats(con=[NOTHING, raises(SHOWN)])
    assert standings(review(agents, effort="thorough", rounds=1)) == {"F1": "unresolved"}
    assert "Nobody has answered it" in agents[-1].briefs[0].prompt


def test_the_synthesizer_is_skipped_when_nothing_is_contested():
    assert argued(SHOWN)[1].briefs == []


def test_the_synthesizer_hears_the_sides_in_both_orders():
    _, synthesizer = argued(TOLD, pro=REFUTE)
    orders = [brief.prompt.index("For F1") < brief.prompt.index("Against F1") for brief in synthesizer.briefs]
    assert orders == [True, False]


def test_disagreement_is_shown_with_both_sides():
    result, _ = argued(TOLD, pro=REFUTE)
    assert "pro, refute: I refute." in result.conclusion
    assert "devils-advocate, agree: I agree." in result.conclusion


def test_a_safe_from_the_small_model_has_low_confidence_and_a_caution():
    result = review(seats(pro=[{"checks": [CHECK]}, SIGN_OFF], small=True))
    assert verdict(result) == ("SAFE", "LOW", 0)
    assert "A small local model argued" in result.conclusion


def test_the_same_fault_from_several_seats_is_reported_once():
    reworded = SHOWN | {"claim": "The total can go below zero."}
    result = review(seats(con=[raises(SHOWN), SIGN_OFF], advocate=[raises(reworded), SIGN_OFF]))
    [found] = result.details["findings"]
    assert (found["found_by"], found["duplicates"][0]["id"]) == (["con", "devils-advocate"], "F2")
