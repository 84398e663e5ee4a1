"""A finished duel's turns, its points, and the share of its words that are repeated.

    python benchmarks/duel_repetition.py ID [-C ROOT]

A word is repeated if it lies in a run of five words that an earlier turn, by either participant, also has.
Case and punctuation are ignored, a run never crosses from one field to the next, and each Chinese or Japanese
character counts as a word. So this measures copying, and misses a point that is said again in other words.

"Own words" are the positions, claims, reasons, agreements and open items. "With quotes and edits" adds the
text that is copied from the document or proposed for it.
"""

import argparse
import re
from collections import Counter
from collections.abc import Iterator

import rebut

RUN = 5
OWN = {"position", "claim", "reason", "addresses", "agreements", "item", "why_changed"}
CITED = {"text", "old", "new"}
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")


def texts(value: object, fields: set[str], field: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from texts(inner, fields, name)
    elif isinstance(value, list):
        for inner in value:
            yield from texts(inner, fields, field)
    elif isinstance(value, str) and field in fields:
        yield value


def repetition(turns: list[dict], fields: set[str]) -> list[tuple[int, int]]:
    """For each turn, how many words it repeats and how many it has."""
    seen: set[tuple[str, ...]] = set()
    counts = []
    for turn in turns:
        repeated, total, its_runs = 0, 0, set()
        for text in texts(turn, fields):
            words = WORD.findall(text.casefold())
            runs = [tuple(words[start : start + RUN]) for start in range(len(words) - RUN + 1)]
            repeated += len({start + n for start, run in enumerate(runs) if run in seen for n in range(RUN)})
            total += len(words)
            its_runs.update(runs)
        seen |= its_runs
        counts.append((repeated, total))
    return counts


def tally(values: Iterator[str]) -> str:
    return ", ".join(f"{count} {value}" for value, count in Counter(values).items()) or "none"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("id")
    parser.add_argument("-C", dest="root", help="the project's root")
    arguments = parser.parse_args()
    try:
        duel = rebut.show(arguments.id, root=arguments.root)
    except rebut.RebutError as error:
        parser.error(str(error))
    if duel.format != "duel" or not duel.outcome or not duel.turns:
        parser.error(f"{duel.id} is not a finished duel with turns.")

    points = duel.details["points"]
    print(f"{duel.id}: {duel.outcome} after {duel.turns} turns")
    print(
        f"Points: {len(points)}, of which {sum(point['edit_agreed'] for point in points)} have an agreed edit"
    )
    for field in ("standing", "severity", "seat"):
        print(f"  by {field}: {tally(point[field] for point in points)}")
    for name, fields in (("own words", OWN), ("with quotes and edits", OWN | CITED)):
        counts = repetition([said["turn"] for said in duel.transcript], fields)
        repeated, total = map(sum, zip(*counts, strict=True))
        print(f"Repeated, {name}: {repeated / max(total, 1):.1%} ({repeated} of {total})")
        print(f"  by turn: {', '.join(f'{some} of {every}' for some, every in counts)}")


if __name__ == "__main__":
    main()
