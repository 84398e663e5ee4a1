"""A case is a finding with all that was said about it. Its standing follows from that, and from no model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from rebut.core.events import TurnAccepted
from rebut.core.evidence import Finding, Run, is_checked
from rebut.formats.verify.rules.turns import Challenge, Evaluation, Response, Ruling
from rebut.formats.verify.rules.waivers import Waiver

Standing = Literal["proven", "upheld", "unresolved", "preexisting", "waived", "dismissed"]

STRONGEST_FIRST: tuple[Standing, ...] = (
    "proven",
    "upheld",
    "unresolved",
    "preexisting",
    "waived",
    "dismissed",
)

Said = TurnAccepted[Evaluation] | TurnAccepted[Challenge]


@dataclass(frozen=True)
class Round:
    """Turns that were written at the same time, none seeing another. Round 0 is the evaluation."""

    number: int
    turns: tuple[Said, ...]


@dataclass(frozen=True)
class Answer:
    seat: str
    round: int
    response: Response


@dataclass(frozen=True)
class Panel:
    debaters: tuple[str, ...]
    small: frozenset[str]
    last_heard: dict[str, int]
    """The last round in which each debater took a turn."""


@dataclass(eq=False)
class Case:
    id: str
    said: Said
    round: int
    finding: Finding
    panel: Panel
    answers: list[Answer] = field(default_factory=list)
    rulings: list[Ruling] = field(default_factory=list)
    twins: list["Case"] = field(default_factory=list)
    """The very same claim about the very same line, from other seats."""
    original: "Case | None" = None
    """An earlier case that this one repeats, by its own author's word."""
    waiver: Waiver | None = None

    @property
    def seat(self) -> str:
        return self.said.seat

    @property
    def standing(self) -> Standing:
        """The first row that fits."""
        results = {run.result for run in self.runs}
        if self.waiver:
            return "waived"
        if not self.reproduction and any(run.result == "preexisting" for run in self._own_runs):
            return "preexisting"
        if self._falls or (self.withdrawn and not self.reproduction):
            return "dismissed"
        if (
            self.reproduction
            and self.finding.violates
            and self._heard
            and (self._stands or not self.contested)
        ):
            return "proven"
        if "passed" not in results and (self._stands or self._all_agree):
            return "upheld"
        if self.original and not self.reproduction and self.original.standing == "dismissed":
            return "dismissed"
        return "unresolved"

    @property
    def stances(self) -> dict[str, Response]:
        """Each seat's latest word on it."""
        return {answer.seat: answer.response for answer in self.answers}

    @property
    def runs(self) -> list[Run]:
        """Those offered to show the fault."""
        return [run for _, run in self._runs_by_round()]

    @property
    def reproduction(self) -> Run | None:
        return next((run for run in self.runs if run.result == "reproduced"), None)

    @property
    def reproduced_in(self) -> int | None:
        return next((round for round, run in self._runs_by_round() if run.result == "reproduced"), None)

    @property
    def withdrawn(self) -> bool:
        own = self.stances.get(self.seat)
        return bool(own and own.stance == "withdraw" and not own.duplicate_of)

    @property
    def contested(self) -> bool:
        """Refuted with checked evidence by a seat that has not come round since, or withdrawn."""
        refutations = (answer for answer in self.answers if answer.response.stance == "refute")
        return self.withdrawn or any(
            self.stances[answer.seat].stance != "agree" and any(map(is_checked, answer.response.evidence))
            for answer in refutations
        )

    @property
    def support(self) -> list[Answer]:
        return [answer for answer in self.answers if answer.response.stance == "agree"]

    @property
    def objections(self) -> list[Answer]:
        return [answer for answer in self.answers if answer.response.stance != "agree"]

    def awaits(self, seat: str) -> bool:
        """Whether the seat owes an answer: to another's finding, or to an objection to its own."""
        if not self.finding.counts or self.standing in ("waived", "preexisting", "dismissed"):
            return False
        spoke = max((answer.round for answer in self.answers if answer.seat == seat), default=-1)
        if seat != self.seat:
            return spoke <= (self.reproduced_in or 0)
        return any(answer.seat != seat and answer.round >= spoke for answer in self.objections)

    @property
    def _own_runs(self) -> list[Run]:
        later = (
            item for answer in self.support if answer.seat == self.seat for item in answer.response.evidence
        )
        return [item for item in (*self.finding.evidence, *later) if isinstance(item, Run)]

    def _runs_by_round(self) -> Iterator[tuple[int, Run]]:
        offers = [
            (self.round, self.finding.evidence),
            *((a.round, a.response.evidence) for a in self.support),
        ]
        return ((round, item) for round, evidence in offers for item in evidence if isinstance(item, Run))

    @property
    def _heard(self) -> bool:
        """Another debater had a turn after the reproduction was there to see."""
        others = (round for seat, round in self.panel.last_heard.items() if seat != self.seat)
        return self.reproduced_in is not None and max(others, default=-1) > self.reproduced_in

    @property
    def _all_agree(self) -> bool:
        holders = {case.seat for case in (self, *self.twins) if not case.withdrawn}
        against = {seat for seat, said in self.stances.items() if said.stance in ("refute", "doubt")}
        agreeing = (
            holders | {seat for seat, said in self.stances.items() if said.stance == "agree"}
        ) - against
        return agreeing >= set(self.panel.debaters) and len(agreeing - self.panel.small) >= 2

    @property
    def _stands(self) -> bool:
        return [ruling.ruling for ruling in self.rulings] == ["stands", "stands"]

    @property
    def _falls(self) -> bool:
        grounded = [r.ruling for r in self.rulings if any(map(is_checked, r.evidence))]
        return grounded == ["falls", "falls"]


def gather(rounds: Sequence[Round], debaters: tuple[str, ...], small: frozenset[str]) -> dict[str, Case]:
    """The cases of these rounds, numbered in the order of the seats and not of their speed."""
    panel = Panel(debaters, small, {said.seat: round.number for round in rounds for said in round.turns})
    cases: dict[str, Case] = {}
    for round in rounds:
        for said in round.turns:
            for response in said.turn.responses if isinstance(said.turn, Challenge) else ():
                cases[response.finding].answers.append(Answer(said.seat, round.number, response))
            for finding in said.turn.findings:
                id = f"F{len(cases) + 1}"
                cases[id] = Case(id, said, round.number, finding, panel)
    same: dict[tuple[str, str], list[Case]] = {}
    for case in cases.values():
        own = case.stances.get(case.seat)
        if own and own.duplicate_of and int(own.duplicate_of[1:]) < int(case.id[1:]):
            case.original = cases[own.duplicate_of]
        case.twins = same.setdefault((case.finding.accused.place, case.finding.claim.casefold()), [])
        case.twins.append(case)
    return cases


def faults_found(cases: Sequence[Case]) -> list[list[Case]]:
    """The cases grouped by fault, so that each is reported once: groups and members both gravest first.

    This is for reading only. The verdict counts every case by itself, so a wrong grouping hides nothing.
    """
    groups: list[list[Case]] = []
    for case in sorted(
        cases, key=lambda case: (not case.finding.counts, STRONGEST_FIRST.index(case.standing))
    ):
        group = next((group for group in groups if any(_same_fault(case, other) for other in group)), None)
        if group is None:
            groups.append([case])
        else:
            group.append(case)
    return groups


def _same_fault(one: Case, other: Case) -> bool:
    for case, original in ((one, other), (other, one)):
        if any(answer.response.duplicate_of == original.id for answer in case.answers):
            return True
    if one.finding.accused.place != other.finding.accused.place:
        return False
    broken = {getattr(case.finding.violates, "place", case.finding.violates) for case in (one, other)}
    both_live = "dismissed" not in (one.standing, other.standing)
    return one.twins is other.twins or (one.seat != other.seat and len(broken) == 1 and both_live)
