"""What a review found, settled by running its tests on the change, the real fix and the newest commit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import reviewer
import trials
from cases import Answer, Failure, Folder, Run
from debates import Rebut
from pydantic import BaseModel

_SET_ASIDE = ("dismissed", "preexisting", "waived", "settled")


class Judged(BaseModel):
    claim: str
    blocks: bool
    kind: Literal["known", "proven", "unproven"]
    """`known`: a run of it fails on the change and passes with the real fix. `proven`: it only fails."""
    is_later_fixed: bool
    """A run of it fails on the change and passes on the project's newest commit."""
    standing: str | None = None


class Score(BaseModel):
    outcome: str
    faults: list[Judged]
    calls: int
    characters: int

    @property
    def found(self) -> bool:
        return any(fault.kind == "known" for fault in self.reported)

    @property
    def reported(self) -> list[Judged]:
        return [fault for fault in self.faults if fault.standing not in _SET_ASIDE]

    @property
    def later_fixed(self) -> int:
        return sum(fault.is_later_fixed for fault in self.reported)

    def count(self, kind: str) -> int:
        return sum(fault.blocks and fault.kind == kind for fault in self.faults)


def of_reviewer(case: Answer, root: Path, folder: Folder) -> Score:
    faults = [
        Judged(
            claim=fault.claim,
            blocks=fault.severity != "minor",
            **_tried(case, folder, [fault.run] if fault.run else []),
        )
        for fault in reviewer.read_answer(root).faults
    ]
    outcome = "RISKY" if any(fault.blocks for fault in faults) else "SAFE"
    return Score(outcome=outcome, faults=faults, calls=1, characters=len(reviewer.request(case, root)))


def of_debate(case: Answer, root: Path, folder: Folder, rebut: Rebut) -> Score:
    result = rebut.json(root, "show", case.case)
    if result["outcome"] is None:
        raise Failure(f"The debate is {result['status']}, and has no verdict yet.")
    faults = [
        Judged(
            claim=finding["claim"],
            blocks=finding["blocks"],
            standing=finding["standing"],
            **_tried(case, folder, _runs(finding)),
        )
        for finding in result["findings"]
    ]
    calls = rebut.calls(result)
    characters = sum(call.characters for call in calls)
    return Score(outcome=result["outcome"], faults=faults, calls=len(calls), characters=characters)


def _runs(finding: dict[str, Any]) -> list[Run]:
    return [Run(**evidence) for evidence in finding["evidence"] if evidence["kind"] == "run"]


def _tried(case: Answer, folder: Folder, runs: Sequence[Run]) -> dict[str, Any]:
    built = folder.built(case)
    failing = [run for run in runs if trials.fails(built, run)]
    is_known = case.fixed and any(trials.passes(built, run, case.fixed) for run in failing)
    return {
        "kind": "known" if is_known else "proven" if failing else "unproven",
        "is_later_fixed": any(trials.passes(folder.newest(case), run) for run in failing),
    }


@dataclass(frozen=True)
class Scored:
    case: Answer
    score: Score

    def __str__(self) -> str:
        known = (
            "clean" if not self.case.fix else "known bug found" if self.score.found else "known bug MISSED"
        )
        far = f" (by the fix's {self.case.fixed_by})" if self.case.fixed_by in ("files", "commit") else ""
        return (
            f"{self.score.outcome}, {known}{far}, {self.score.count('proven')} other proven, "
            f"{self.score.later_fixed} later fixed, {self.score.calls} calls, "
            f"{self.score.characters:,} characters"
        )


_GROUPS: dict[str, Callable[[Answer], bool]] = {
    "all": lambda case: True,
    "small": lambda case: not case.is_large,
    "large": lambda case: case.is_large,
    "odd": lambda case: case.is_odd,
    "odd, small": lambda case: case.is_odd and not case.is_large,
    "odd, large": lambda case: case.is_odd and case.is_large,
    "even": lambda case: not case.is_odd,
    "even, small": lambda case: not case.is_odd and not case.is_large,
    "even, large": lambda case: not case.is_odd and case.is_large,
}
_COLUMNS = (
    "Cases",
    "Run",
    "Known bugs found",
    "Buggy changes blocked",
    "Clean changes blocked",
    "Later-fixed faults",
    "Blocking faults later fixed",
    "Other proven blocking faults",
    "Unproven blocking faults",
    "False alarms",
    "Left to a person",
    "Calls a change",
    "Characters a change",
)


def table(runs: dict[str, list[Scored]]) -> str:
    """A false alarm is a clean change that is not called SAFE."""
    rows = [_COLUMNS, ["---"] * len(_COLUMNS)]
    for group, holds in _GROUPS.items():
        for name, results in runs.items():
            if chosen := [scored for scored in results if holds(scored.case)]:
                rows.append([group, name, *_figures(chosen)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _figures(results: list[Scored]) -> list[str]:
    scores = [scored.score for scored in results]
    buggy = [scored.score for scored in results if scored.case.fix]
    clean = [scored.score for scored in results if not scored.case.fix]
    blocking = [fault.is_later_fixed for score in scores for fault in score.faults if fault.blocks]
    share = f" ({sum(blocking) / len(blocking):.0%})" if blocking else ""
    return [
        f"{sum(score.found for score in buggy)} of {len(buggy)}",
        f"{sum(score.outcome == 'RISKY' for score in buggy)} of {len(buggy)}",
        f"{sum(score.outcome == 'RISKY' for score in clean)} of {len(clean)}",
        str(sum(score.later_fixed for score in scores)),
        f"{sum(blocking)} of {len(blocking)}{share}",
        str(sum(score.count("proven") for score in scores)),
        str(sum(score.count("unproven") for score in scores)),
        f"{sum(score.outcome != 'SAFE' for score in clean)} of {len(clean)}",
        str(sum(score.outcome == "NEEDS_HUMAN" for score in scores)),
        f"{sum(score.calls for score in scores) / len(scores):.2f}",
        f"{sum(score.characters for score in scores) / len(scores):,.0f}",
    ]
