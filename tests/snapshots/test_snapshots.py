"""Every brief, result and record of a whole debate, so that a change to any of them is there to read.

`pytest tests/snapshots --inline-snapshot=fix` rewrites the files beside this one.
"""

import json
import re
import sys
from pathlib import Path

import pytest
from inline_snapshot import external_file
from support import debates, duels, pairs, reviews
from support.agents import Scripted
from support.checkouts import repository, write

import rebut
from rebut.commands.project import Project

VARIES = {
    r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?": "<time>",
    r"\d{8}T\d{6}": "<time>",
    r"(?<=-)[0-9a-f]{8}\b": "<id>",
    r"(?<=commit )[0-9a-f]{12}|\b[0-9a-f]{40}\b": "<commit>",
    r"\b\d+\.\d+s\b": "<seconds>",
    r"Point number \d+": "Point number <n>",
    r"(/usr)?/\S*/unittest/": "<unittest>/",
}


def in_seat_order(answer):
    """Seats that are asked at once answer one by one, so that turns always get the same numbers."""

    async def waiting(brief, workspace):
        with Project(workspace.root) as project:
            await project.mailbox.until(brief.debate, lambda debate: debate.due[0].seat == brief.seat)
        return answer(brief, workspace)

    return Scripted(waiting)


def proving(brief, workspace):
    match brief.phase, brief.seat:
        case "scope", _:
            return reviews.FRAMING
        case "evaluate", "con":
            return reviews.raises(reviews.finding(reviews.REPRODUCTION, fix=reviews.CLAMP))
        case "evaluate", _:
            return {"checks": [reviews.CHECK]}
    return reviews.responds("agree")


def proven_change(root):
    write(repository(root, {"shop.py": reviews.CORRECT}), {"shop.py": reviews.BUGGY})
    agent = in_seat_order(proving)
    return [agent], rebut.verify(base="main", guards=["true"], agents=[agent])


def guarded_pair(root):
    pairs.shop(root)
    agents = pairs.seats([pairs.BUILD, pairs.FIX], [pairs.PROVEN, pairs.ACCEPT])
    return agents, pairs.debate(*agents, guards=["true"])


def duel_with_points(root):
    """The second duel on a document, after the first one's edit was made."""
    plan = debates.prepare(root) / "plan.md"
    slow = duels.point(
        "No figure shows the need.", "minor", evidence=[duels.quote("every request")], edit=None
    )
    first = duels.argued(plan, duels.says(duels.point(), slow), duels.says(*map(duels.answer, ("P1", "P2"))))
    rebut.revise(first.id, apply=True)
    late = duels.point(
        "An entry can be a minute old before it is sent.",
        evidence=[duels.quote("within a minute")],
        edit=duels.edit("one minute", "59 seconds"),
    )
    hunch = duels.point(
        "A shared cache leaks discounts.", "critical", evidence=[{"name": "Isolation"}], edit=None
    )
    better = duels.answer(edit=duels.edit("one minute", "30 seconds"), reason="A second is too little.")
    agent = Scripted(
        duels.says(late, duels.answer("E2"), stance="OPEN_TO_DEBATE"),
        duels.says(better, hunch, duels.answer("E2"), stance="CONVERGING"),
        duels.says(duels.answer(), duels.answer("P2", "doubt", reason="The plan has no discounts.")),
        duels.says(),
    )
    return [agent], rebut.duel(plan, agents=[agent], fail_on="major")


def plain(format):
    def debate(root):
        agent = in_seat_order(debates.answer)
        return [agent], debates.begin(format, debates.prepare(root), agent)

    return debate


DEBATES = {name: plain(name) for name in debates.FORMATS} | {
    "duel-points": duel_with_points,
    "verify-proven": proven_change,
    "pair-guarded": guarded_pair,
}


def steady(text, root):
    text = text.replace(str(root), "<root>").replace(sys.executable, "python")
    for pattern, name in VARIES.items():
        text = re.sub(pattern, name, text)
    return text


def sections(texts):
    return "".join(f"======== {name}\n{text.rstrip()}\n\n" for name, text in texts.items())


def each_brief(agents):
    """A part that an earlier brief held is named, and not repeated."""
    first = {}
    for brief in sorted((brief for agent in agents for brief in agent.briefs), key=lambda b: b.seat):
        name = f"{brief.seat}, {brief.phase}, round {brief.round}"
        parts = [f"[as in: {first[part]}]" if part in first else part for part in (*brief.parts, brief.task)]
        first = dict.fromkeys((*brief.parts, brief.task), name) | first
        yield name, "\n\n".join(parts)


@pytest.mark.parametrize("name", DEBATES)
def test_a_whole_debate_reads_as_it_did(name, project):
    agents, result = DEBATES[name](project)
    record = Path(result.record)
    files = sorted(path for path in (record, *record.rglob("*")) if path.is_file())
    texts = {
        "briefs": sections(dict(each_brief(agents))),
        "result": json.dumps(result.to_json(transcript=True), indent=1) + "\n",
        "record": sections({str(path.relative_to(project)): path.read_text() for path in files}),
        "shown": result.text + "\n",
    }
    for kind, text in texts.items():
        assert steady(text, project) == external_file(f"{name}/{kind}.txt")
