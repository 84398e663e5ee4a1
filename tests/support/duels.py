"""A document to argue over, and valid turns about it."""

from itertools import count

PLAN = """\
# Cache the price list

Prices are read on every request.
We will cache them for one day.
A price change must show within a minute.
"""

_claims = count(1)


def quote(text="cache them for one day", line=4, path="plan.md"):
    return {"kind": "quote", "path": path, "line": line, "text": text}


def turn(stance="OPEN_TO_DEBATE", *, blocking=False, evidence=None, **fields):
    evidence = [evidence or quote()]
    return {
        "stance": stance,
        "position": "The cache outlives the promise.",
        "counterpoints": [{"addresses": "the cache", "claim": "A day is too long.", "evidence": evidence}],
        "agreements": ["Prices would go stale."],
        "new_argument": {"claim": f"Point number {next(_claims)}.", "evidence": evidence},
        "unresolved": [{"item": "Who clears the cache?", "blocking": blocking}],
        "why_changed": "The quote shows it.",
    } | fields


def always(stance="OPEN_TO_DEBATE", **fields):
    """An answer for `Scripted` that is new each time."""
    return lambda brief: turn(stance, **fields)


def script(stance="OPEN_TO_DEBATE", seats=("critic", "defender"), **fields):
    """The turns of a whole duel, for `reciting`."""
    return {f"{seat} {round}": turn(stance, **fields) for seat in seats for round in (1, 2, 3)}
