"""Diffs of text as a seat reads it: decoded, and so whatever its encoding."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from rebut.git.frozen import Trees

_PATCH = re.compile(r"^diff --git a/(\d+) .*\n", re.MULTILINE)
_NAME_LINE = re.compile(r"^(--- |\+\+\+ )([ab])/\d+$", re.MULTILINE)


@dataclass(frozen=True)
class Side:
    path: str
    mode: str
    text: str


def patches(trees: Trees, pairs: Sequence[tuple[Side | None, Side | None]]) -> list[str]:
    """One diff in git's form for each pair. It has only a header where the two texts are the same."""
    if not pairs:
        return []
    # Numbered, so that the two sides of a rename have one name.
    old, new = (
        trees.save({str(n): (side.mode, side.text.encode()) for n, side in enumerate(sides) if side})
        for sides in zip(*pairs, strict=True)
    )
    output = trees.objects.read("diff-tree", "-p", "--text", "--no-renames", "--no-ext-diff", old, new)
    _, *pieces = _PATCH.split(output.decode(errors="replace"))
    bodies = dict(zip(map(int, pieces[::2]), pieces[1::2], strict=True))
    return [_named(bodies.get(n, ""), *pair) for n, pair in enumerate(pairs)]


def _named(body: str, old: Side | None, new: Side | None) -> str:
    sides = [side.path for side in (old, new) if side]
    was, now = sides[0], sides[-1]
    names = {"a": _quoted(f"a/{was}"), "b": _quoted(f"b/{now}")}
    moved = f"rename from {_quoted(was)}\nrename to {_quoted(now)}\n" if was != now else ""
    header, mark, hunks = body.partition("\n@@")
    header = _NAME_LINE.sub(lambda line: line[1] + names[line[2]], header)
    return f"diff --git {names['a']} {names['b']}\n{moved}{header}{mark}{hunks}"


def _quoted(path: str) -> str:
    return path if path.isprintable() and '"' not in path else json.dumps(path, ensure_ascii=False)
