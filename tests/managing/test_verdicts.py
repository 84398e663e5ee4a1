"""The verdict of a round file, as a recovery reads it."""

import pytest

from rebut.formats.pair.ratchet.folder import stated_verdict

STATED = {
    "ACCEPT": [
        "**ACCEPT**",
        "All good.\n\n**ACCEPT**: the tests pass.",
        "**ACCEPT: the tests pass.**",
        "## Verdict\n\nACCEPT\n",
        "## Verdict: accept",
        "**Verdict:** ✅ ACCEPT — nothing is left",
        "- **Final verdict**: `ACCEPT`",
        'Done.\n```json\n{"findings": [], "verdict": "accept", "verdict_reasoning": "Not a REJECT."}\n```',
        '{"verdict": "ACCEPT"}',
        "In round 1 I said **REJECT**, rightly.\n\n**ACCEPT**",
        "Previous verdict: REJECT\n\nVerdict: ACCEPT",
        "> **REJECT**: my last answer\n\n**ACCEPT**",
    ],
    "TRIVIAL_ACCEPT": ["**TRIVIAL_ACCEPT**: a typo.", "Verdict: trivial accept"],
    "CONDITIONAL_ACCEPT": ["**CONDITIONAL_ACCEPT**: add a test.", "**CONDITIONAL\\_ACCEPT**"],
    "REGRESS": ["**REGRESS**: the plan is wrong."],
    "REJECT": [
        "I cannot ACCEPT this. **REJECT**",
        "I cannot **ACCEPT** this, so I must **REJECT** it.",
        "**reject**: it crashes.",
        "VERDICT - REJECTED",
        "Verdict: reject, since it crashes",
        "REJECT: it crashes.",
        "Were it fixed, I would write\n```\n**ACCEPT**\n```\n**REJECT**",
        'Verdict\n```json\n{"verdict": "REJECT", "verdict_reasoning": "Cannot ACCEPT."}\n```',
    ],
    None: [
        "",
        "I would ACCEPT this if it worked.",
        "I cannot **ACCEPT** this.",
        "**ACCEPT** is out of the question.",
        "**Acceptance criteria** are not met.",
        "Verdict: not ACCEPT",
        "Verdict: ACCEPT | REJECT",
        "Verdict: ACCEPT, if the tests are added",
        "Verdict: ACCEPT with conditions",
        "## Verdict\n\nAccept-Language is ignored.",
        "**ACCEPT**\n\nOn second thought:\n\n**REJECT**",
        '```json\n{"verdict": "ACCEPT"}\n```\n**REJECT**: that was an example.',
        '```json\n{"verdict": "unsure"}\n```\n**ACCEPT**',
        "**ACCEPT**: the naming is fine.\n\nBut it loses data, so I must **REJECT** it.",
    ],
}


@pytest.mark.parametrize(("verdict", "text"), [(v, text) for v, texts in STATED.items() for text in texts])
def test_only_a_clear_statement_is_a_verdict(verdict, text):
    assert stated_verdict(text) == verdict
