"""From results to a table, with 95% intervals."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_Z = statistics.NormalDist().inv_cdf(0.975)
_COLUMNS = ("Method", "Bugs caught", "Bugs passed", "False alarms", "Correct passed", "Undecided")


@dataclass(frozen=True)
class Result:
    agent: str
    method: str
    key: str
    name: str
    buggy: bool
    outcome: str
    why: str
    tokens: int
    seconds: float


def table(by_method: Mapping[str, Sequence[Result]]) -> str:
    columns = (*_COLUMNS, "Tokens each", "Seconds each")
    rows = [_row(method, results) for method, results in by_method.items() if results]
    return "\n".join(f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows))


def _row(method: str, results: Sequence[Result]) -> list[str]:
    buggy, correct = ([r.outcome for r in results if r.buggy is label] for label in (True, False))
    return [
        method,
        *(_share(outcomes, outcome) for outcomes in (buggy, correct) for outcome in ("RISKY", "SAFE")),
        _share(buggy + correct, "NEEDS_HUMAN"),
        _mean([result.tokens for result in results], digits=0),
        _mean([result.seconds for result in results], digits=1),
    ]


def _share(outcomes: Sequence[str], outcome: str) -> str:
    """With Wilson's interval, which holds at 0 and at 100%."""
    hits, total = outcomes.count(outcome), len(outcomes)
    if not total:
        return "none"
    centre = (hits + _Z**2 / 2) / (total + _Z**2)
    margin = _Z * math.sqrt(hits * (total - hits) / total + _Z**2 / 4) / (total + _Z**2)
    return f"{hits}/{total} = {hits / total:.0%} ({max(0, centre - margin) * 100:.0f}-{centre + margin:.0%})"


def _mean(values: Sequence[float], digits: int) -> str:
    mean = f"{statistics.fmean(values):,.{digits}f}"
    if len(values) < 2:
        return mean
    return f"{mean} ± {_Z * statistics.stdev(values) / math.sqrt(len(values)):,.{digits}f}"
