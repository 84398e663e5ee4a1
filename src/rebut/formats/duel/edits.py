"""Fitting the points' edits into a document. A point's edits are made together or not at all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import combinations

from rebut.core.evidence import Replacement
from rebut.text.editing import Splice

# Enough of the text on each side to tell where an edit was made, even one that only deletes.
_MARGIN = 8


@dataclass
class Revision:
    splices: dict[Splice, str] = field(default_factory=dict)
    """Each with the first point that asks for it."""
    included: list[str] = field(default_factory=list)
    already_made: list[str] = field(default_factory=list)
    conflicts: dict[str, str] = field(default_factory=dict)
    """Why each point that was left out does not fit."""


def revision(edits: Mapping[str, Sequence[Replacement]], argued: str, text: str) -> Revision:
    """Edits written for `argued`, fitted into `text`. Of two points that overlap, the first is taken."""
    result = Revision()
    made = already_made([edit for its_edits in edits.values() for edit in its_edits], argued, text)
    for point, its_edits in edits.items():
        to_make = [edit for edit in its_edits if edit not in made]
        if not to_make:
            result.already_made += [point] if its_edits else []
        elif why := _conflict(to_make, text, result.splices):
            result.conflicts[point] = why
        else:
            result.included.append(point)
            for edit in to_make:
                result.splices.setdefault(_splice(edit, text), point)
    return result


def overlap_each_other(edits: Sequence[Replacement], text: str) -> bool:
    return any(a.overlaps(b) for a, b in combinations((_splice(edit, text) for edit in edits), 2))


def already_made(edits: Sequence[Replacement], argued: str, text: str) -> set[Replacement]:
    """Those of the edits written for `argued` whose new words stand in `text` in place of the old."""
    gone = [edit for edit in edits if text.count(edit.old) <= edit.applied_to(argued).count(edit.old)]

    def with_the_others(edit: Replacement) -> str:
        # Only the text around a deletion shows that it was made, and other edits may have changed that.
        others = (other for other in gone if not overlap_each_other([edit, other], argued))
        return reduce(
            lambda so_far, other: so_far if other.why_unfit(so_far) else other.applied_to(so_far),
            others,
            argued,
        )

    return {edit for edit in gone if _shows(edit, argued, text) or _shows(edit, with_the_others(edit), text)}


def _shows(edit: Replacement, argued: str, text: str) -> bool:
    if edit.old not in argued:
        return False
    if edit.applied_to(argued) == text:
        return True
    argued, text = f"\0{argued}\0", f"\0{text}\0"
    start, end, new = _splice(edit, argued)
    before, after = argued[:start][-_MARGIN:], argued[end : end + _MARGIN]
    # The author may have changed the text on one side, or on both.
    signs = [before + new + after, *([before + new, new + after] if new.strip() else [])]
    signs += [new] if len(new.strip()) > _MARGIN else []
    return any(text.count(sign) > argued.count(sign) for sign in signs)


def _splice(edit: Replacement, text: str) -> Splice:
    start = text.index(edit.old)
    return Splice(start, start + len(edit.old), edit.new)


def _conflict(edits: Sequence[Replacement], text: str, taken: Mapping[Splice, str]) -> str:
    for edit in edits:
        if edit.old not in text:
            return "the text that it replaces is no longer in the document"
        splice = _splice(edit, text)
        if text.find(edit.old, splice.start + 1) >= 0:
            return "the text that it replaces is now in the document more than once"
        for other, point in taken.items():
            if splice != other and splice.overlaps(other):
                line = text.count("\n", 0, max(splice.start, other.start)) + 1
                return f"it overlaps the edit of {point} on line {line}"
    return ""
