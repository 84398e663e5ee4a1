"""Who is asked what after the evaluation, at quick and standard effort."""

from collections import Counter
from collections.abc import Collection, Sequence

from rebut.formats.verify.cases import Case
from rebut.formats.verify.events import Effort
from rebut.formats.verify.failed_checks import FailedCheck
from rebut.formats.verify.merging import faults_of, strength

SIDES = ("pro", "con", "devils-advocate")
USUAL_ROUNDS: dict[Effort | None, int] = {"quick": 2, "standard": 3, "thorough": 2, None: 2}

Asked = dict[str, tuple[str, ...]]
"""The findings that are put to each seat."""


def debater_names(count: int, effort: Effort | None = None) -> tuple[str, ...]:
    """The first is the one finder of a quick verify."""
    sides = ("con", "pro", "devils-advocate") if effort == "quick" else SIDES
    return tuple(sides[n % 3] + (f"-{n // 3 + 1}" if n >= 3 else "") for n in range(count))


def side_of(seat: str) -> str:
    return seat.rstrip("-0123456789")


def next_round(
    number: int, cases: Collection[Case], checks: Sequence[FailedCheck], seats: Sequence[str], *, attack: bool
) -> Asked:
    """Empty when nobody need be asked. `attack` is for a clean result that no run bears out."""
    faults = faults_of(cases)
    is_blocked = any(fault.blocks for fault in faults)
    # Once the change is blocked, what the first round of challenge raises is reported as it stands.
    asked = {} if is_blocked and number > 1 else _challengers(_unanswered(cases, is_blocked), seats)
    if is_blocked or (asked and number == 1 and not attack):
        return asked
    for check in checks:
        if not check.explanation and check.seat in seats and (check.round == number - 1 or number == 2):
            asked.setdefault(check.seat, ())
    is_clean = not any(fault.counts and fault.lead.is_live for fault in faults)
    if attack and number == 1 and is_clean and not asked and seats:
        return {"con" if "con" in seats else seats[-1]: ()}
    return asked


def leads(cases: Collection[Case]) -> list[Case]:
    """Of each group that the engine has merged, the strongest case, where the group counts."""
    groups = {id(case.same): case.same for case in cases}.values()
    return [min(group, key=strength) for group in groups if any(case.counts for case in group)]


def _unanswered(cases: Collection[Case], is_blocked: bool) -> list[Case]:
    def needs_answer(case: Case) -> bool:
        if case.keeps_standing or any(other.put_to.keys() - {case.seat} for other in case.same):
            return False
        if case.standing == "preexisting":
            return not is_blocked
        return case.standing == "unresolved" or (case.standing == "upheld" and bool(case.reproduction))

    return list(filter(needs_answer, leads(cases)))


def _challengers(cases: list[Case], seats: Sequence[str]) -> Asked:
    """One other seat for each, and as few seats as will do. One that did not raise it is preferred."""

    def able(case: Case) -> list[str]:
        others = [seat for seat in seats if seat != case.seat]
        fresh = [seat for seat in others if all(same.seat != seat for same in case.same)]
        return [seat for seat in fresh if seat not in case.panel.small] or fresh or others

    asked: Asked = {}
    while counts := Counter(seat for case in cases for seat in able(case)):
        seat = max(seats, key=counts.__getitem__)
        asked[seat] = tuple(case.id for case in cases if seat in able(case))
        cases = [case for case in cases if case.id not in asked[seat]]
    return asked
