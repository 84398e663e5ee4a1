"""Text, links, keys and times behave as a reader expects."""

import re
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from support import duels, pairs, reviews
from support.agents import Scripted
from support.pages import aside, open_table, speak

import rebut
from rebut.web import prose

CODE = [
    *("src/**/*.py", "**/a.py and b/**", "sess:*:*", "*args and *kwargs*", "2**a + b**2", "a*b*c"),
    *(r"\d+\.\d", r"C:\_x\*", "_a.py and b_.py", "__init__.py", "~~x~~", "&amp; &lt;", "a[i](x)"),
]


def test_what_looks_like_markup_keeps_every_character_in_a_title_a_claim_and_a_turn(page, project, tab):
    text = " ".join(CODE)
    (project / "shop.py").write_text(reviews.BUGGY)
    finds = (reviews.raises(reviews.finding(claim=text, severity="minor")), reviews.SIGN_OFF)
    agents = reviews.seats(finds, explorer=[{"question": text, "files": ["shop.py"]}])
    id = aside(reviews.review, agents, question=text, rounds=1, no_sandbox=True).id

    tab.goto(page.url(id))
    for place in ("h1", ".claims .text", "#F1 .claim", ".turn .prose"):
        expect(tab.locator(place)).to_have_text(text)
    tab.goto(page.url())
    expect(tab.locator(".topic strong")).to_have_text(text)


def shown(html):
    return "".join(unescape(re.sub("<[^>]*>", "", html)).split())


@given(st.lists(st.sampled_from([*CODE, "word", "\n", "\n\n", "\n>>> f", "\n---\n", "\n[a]: http://b\n"])))
def test_no_mix_of_such_code_loses_a_character(pieces):
    text = " ".join(pieces)

    assert shown(prose.blocks(text)) == shown(prose.phrase(text)) == "".join(text.split())


@pytest.mark.parametrize("text", ["|a|b|\n|-|-|\n|`x || y`|last|", "- " * 30 + "last"])
def test_markdown_that_cannot_be_rendered_whole_is_shown_as_typed(text):
    assert shown(prose.blocks(text)) == "".join(text.split())


def test_long_texts_are_folded_so_that_the_verdict_and_the_claims_stay_in_view(page, project, tab):
    pairs.shop(project)
    long = "Every cart must add up. " * 140
    rejects = [pairs.says("REJECT", reviews.finding(claim=f"{long[:400]}Claimed."))]
    task = f"{long}Asked."
    id = aside(pairs.debate, [pairs.BUILD], rejects, task=task, max_rounds=1, no_sandbox=True).id
    aside(rebut.verdict, id, "modify", reason=f"{long}So ruled.", require=[long])

    tab.goto(page.url(id))

    expect(tab.get_by_label("Verdict")).to_be_in_viewport(ratio=1)
    expect(tab.locator(".claims")).to_be_in_viewport(ratio=1)
    for fold, end in (("The whole text", "Asked."), ("Read all", "So ruled.")):
        expect(tab.get_by_text(end).first).to_be_hidden()
        tab.get_by_text(fold).click()
        expect(tab.get_by_text(end).first).to_be_visible()


def test_a_link_to_a_finding_unfolds_it(page, project, tab):
    (project / "shop.py").write_text(reviews.BUGGY)
    quotes = (reviews.quote(), reviews.PROMISE, reviews.quote("def total", 1))
    minor = [reviews.finding(claim=f"{it['text']}?", severity="minor", accused=it) for it in quotes]
    agents = reviews.seats((reviews.raises(*minor), reviews.SIGN_OFF))
    url = page.url(aside(reviews.review, agents, rounds=1, no_sandbox=True).id)

    for id in ("F2", "F3"):  # The first loads the page, and the second only moves in it.
        tab.goto(f"{url}#{id}")
        expect(tab.locator(f"#{id} .accused")).to_be_in_viewport()
    expect(tab.locator("#F1 .accused")).to_be_hidden()


def test_arrow_keys_scroll_a_wide_table_and_leave_the_replay_alone(page, tab):
    open_table()
    speak("ann", f"{'|column' * 40}|\n{'|-' * 40}|\n{'|cell' * 40}|")
    tab.goto(page.url("table"))

    tab.get_by_role("cell").first.click()
    tab.keyboard.press("ArrowLeft")
    tab.keyboard.press("ArrowRight")

    expect(tab.get_by_role("table")).not_to_have_js_property("scrollLeft", 0)
    expect(tab.locator("#position")).to_have_text("Replay")


def test_times_are_in_the_readers_zone_and_name_it(page, plan, browser):
    with browser.new_context(timezone_id="Asia/Kolkata", locale="en-US") as context:
        index, card = context.new_page(), context.new_page()
        index.goto(page.url())
        result = aside(rebut.duel, plan, agents=[Scripted(duels.always("DISSENTING")) for _ in range(2)])
        card.goto(page.url(result.id))

        expect(index.locator("time")).to_contain_text("GMT+5:30")
        assert {text.split()[-1] for text in card.locator("time").all_inner_texts()} == {"GMT+5:30"}
