"""The kinds of document, and piped text."""

import io
from pathlib import Path

import pytest
from support import command
from support.agents import reciting
from support.duels import PLAN, agreed, edit, quote, script

import rebut

TITLED = [
    ("rst", ".. _label:\n\n.. note\n   Not this\n   ========\n\n=========\n The plan\n=========\n\nText\n"),
    ("RST", "The ``plan``\n~~~~~~~~~~~~\n\nPart\n----\n"),
    ("rst", "*The* :term:`plan`\n##################\n"),
    ("rst", "PEP: 9\nTitle: The\n  plan\nAuthor: Ann\n\nAbstract\n========\n"),
    ("adoc", "// = Not this\n////\n= Nor this\n////\n:what: plan\n= The *{what}*\nAnn\n\n== Part\n"),
    ("asciidoc", "The plan\n========\n\nText\n"),
    ("mdx", "---\ntitle: 'The plan'\n---\n\n## Part\n"),
    (
        "mdx",
        "import A from './a'\nexport const b = `\n# No\n`\n\n{/*\n# Nor\n*/}\n<A>\n# The plan {#top}\n",
    ),
    ("txt", "\n   The plan\n\nText\n"),
    ("txt", "From: Ann\nSubject: The plan\n\nText\n"),
]


@pytest.mark.parametrize(("suffix", "text"), TITLED, ids=range(len(TITLED)))
def test_the_topic_is_the_title_of_each_kind_whether_named_or_piped(project, suffix, text):
    (project / f"notes.{suffix}").write_text(text)
    assert rebut.join(f"notes.{suffix}", "Ann").topic == "The plan"
    assert rebut.join(io.StringIO(text), "Ann").topic == "The plan"


@pytest.mark.parametrize("suffix", ["rst", "adoc", "mdx", "txt"])
def test_without_a_title_the_topic_is_the_name(project, suffix):
    (project / f"notes.{suffix}").write_text("A long paragraph and no title. " * 9)
    assert rebut.join(f"notes.{suffix}", "Ann").topic == "notes"


def test_piped_text_is_argued_like_a_file_but_has_no_link_and_cannot_change(project, tmp_path):
    agent = reciting(tmp_path, script("ACCEPTING_CONSENSUS", evidence=quote(path="stdin")))
    shown = command.rebut("duel", "-", "--json", "--agent", agent, stdin=PLAN).json
    assert (shown["outcome"], shown["topic"]) == ("ACCEPTED_CONSENSUS", "Cache the price list")
    assert not any("changed" in caution for caution in shown["cautions"])
    assert "](" not in Path(shown["record"]).read_text()


def test_piped_text_gets_a_patch_and_its_revision_follows(project):
    first = agreed(io.BytesIO(PLAN.encode("utf-16")), edit(path="stdin"))
    assert "+We will cache them for one minute.\n" in rebut.revise(first.id).patch
    with pytest.raises(rebut.InputError, match="no file to write"):
        rebut.revise(first.id, apply=True)
    second = rebut.join(io.StringIO(PLAN.replace("one day", "one minute")), "Ann")
    assert [listed["since"] for listed in second.details["earlier_points"]] == ["settled"]
    with pytest.raises(rebut.InputError, match="is about other piped text"):
        rebut.join(io.StringIO(PLAN), "Bob")


def test_a_piped_pdf_gets_the_command_that_converts_it(project):
    with pytest.raises(rebut.InputError, match="pdftotext"):
        rebut.duel(io.BytesIO(b"%PDF-1.7\n"))
