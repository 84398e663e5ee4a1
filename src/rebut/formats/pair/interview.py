"""Turns put together from a small model's answers.

Its opinion of code is worth little, so the guards decide its verdict. A doubt of its own is only a minor
finding: acting on one would more often break the code than fix it.
"""

from typing import Any

from rebut.core.brief import Respondent, question
from rebut.core.evidence import Finding, Quote
from rebut.core.steps import Due
from rebut.formats.pair.events import Attack, Defence, Tiebreak
from rebut.formats.pair.ratchet.folder import ADVERSARIAL, GENERATIVE
from rebut.formats.pair.state import PairState

_DIFF_CHARS = 5000
_MOST_LINES = 40


def can_interview(pair: PairState, due: Due) -> bool:
    """Not where there is editing to do, which takes the agent's tools."""
    has_work = due.seat == GENERATIVE and (pair.opened.task or due.round > 1)
    return pair.seats[due.seat].small and not has_work


async def interview(pair: PairState, due: Due, respondent: Respondent) -> dict[str, Any]:
    diff = "\n".join(file.diff.partition("\n--- ")[2] for file in pair.changed)[:_DIFF_CHARS]
    barring = pair.barring

    def asking(name: str, line: str = "") -> tuple[str, str]:
        return question("pair/interview.md", question=name, pair=pair, diff=diff, barring=barring, line=line)

    async def sentence(name: str, line: str = "") -> str:
        prompt, opening = asking(name, line)
        return await respondent.sentence(prompt, opening=opening)

    async def choice(name: str, options: list[str]) -> int:
        prompt, opening = asking(name)
        return await respondent.choose(prompt, options, opening=opening)

    if due.seat == GENERATIVE:
        return Defence(summary=await sentence("summary")).model_dump()
    fails = bool(barring or pair.conflicts or pair.unfixed or pair.lost_tests) or pair.is_untouched
    if pair.is_untouched:
        reasoning = "No file was changed."
    elif pair.conflicts:
        reasoning = f"Conflict markers stand in {', '.join(pair.conflicts)}."
    elif pair.lost_tests:
        reasoning = "Tests of the base are gone, are skipped or fail."
    elif pair.unfixed:
        reasoning = f"The reproduction of {', '.join(pair.unfixed)} still fails."
    else:
        reasoning = await sentence("failure") if fails else f"No guard bars it. {await sentence('summary')}"
    if due.seat != ADVERSARIAL:
        return Tiebreak(decision="reject" if fails else "accept", reasoning=reasoning).model_dump()
    findings = []
    if (lines := _added_lines(pair)) and await choice("faulty", [" correct", " faulty"]):
        accused = lines[await choice("line", [line.text for line in lines])]
        findings.append(
            Finding(claim=await sentence("claim", accused.text), severity="minor", accused=accused)
        )
    attack = Attack(verdict="REJECT" if fails else "ACCEPT", reasoning=reasoning, findings=tuple(findings))
    return attack.model_dump(mode="json")


def _added_lines(pair: PairState) -> list[Quote]:
    return [
        Quote(path=file.path, line=number, text=line)
        for file in pair.changed
        for number, line in enumerate(file.text.split("\n"), 1)
        if any(map(str.isalnum, line)) and f"\n+{line}\n" in file.diff[:_DIFF_CHARS]
    ][:_MOST_LINES]
