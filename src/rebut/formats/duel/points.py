"""The list of points, worked out from all turns, and the revision that their edits make.

A point belongs to the seat that raised it, and its standing is the other seat's latest answer. An edit is
agreed only when both seats back the same one. The points of the duel that this one follows belong to nobody.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import combinations, takewhile
from operator import eq
from typing import Any, Literal, Self, get_args

from rebut.core.events import TurnAccepted
from rebut.core.evidence import Evidence, Quote, Replacement, Severity, is_checked
from rebut.core.model import Model, within
from rebut.formats.duel.turns import DuelTurn, Point, PointAnswer, gist
from rebut.text.editing import Splice
from rebut.text.quotes import locate

Standing = Literal["agreed", "disputed", "unanswered", "withdrawn"]
Since = Literal["settled", "remains", "changed"]
"""`changed`: the point's passage was rewritten, not by its edit, and no seat has judged the result."""

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""Gravest first."""

# Enough of the text on each side to tell where an edit was made, even one that only deletes.
_MARGIN = 8


class EarlierPoint(Model):
    """A point that an earlier duel left open."""

    was: str
    """Its number in that duel."""
    point: Point
    standing: Standing
    edit_agreed: bool
    since: Since
    """As far as the text alone shows."""


@dataclass(frozen=True)
class GivenAnswer:
    seat: str
    turn: int
    answer: PointAnswer


@dataclass(frozen=True)
class ListedPoint:
    id: str
    point: Point
    path: str
    text: str
    """The document's text."""
    seat: str | None = None
    turn: int | None = None
    earlier: EarlierPoint | None = None
    answers: tuple[GivenAnswer, ...] = ()
    raised_again: bool = False

    @property
    def claim(self) -> str:
        """As last corrected by a seat that agrees with the point."""
        agreeing = (given.answer for given in reversed(self.answers) if given.answer.stance == "agree")
        return next(filter(None, ((answer.claim or "").strip() for answer in agreeing)), self.point.claim)

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        return self.point.evidence

    @property
    def checked(self) -> bool:
        """Whether a quote that the engine found stands behind it."""
        backing = (given.answer.evidence for given in self.answers if given.answer.stance == "agree")
        return any(is_checked(item) for evidence in (self.evidence, *backing) for item in evidence)

    @property
    def severity(self) -> Severity:
        """The graver of the two seats' latest ratings, so that one seat alone cannot lower it."""
        ratings = {self.seat: self.point.severity}
        ratings |= {given.seat: given.answer.severity for given in self.answers if given.answer.severity}
        if len(ratings) == 3:  # Both seats have rated an earlier point anew.
            del ratings[None]
        return min(ratings.values(), key=SEVERITIES.index)

    @cached_property
    def _stances(self) -> dict[str | None, str]:
        """Each seat's latest stance."""
        return {given.seat: given.answer.stance for given in self.answers}

    @property
    def standing(self) -> Standing:
        others = [stance for seat, stance in self._stances.items() if seat != self.seat]
        if self.earlier and (self.since == "settled" or others in ([], ["agree"])):
            return self.earlier.standing
        if self._stances.get(self.seat) == "withdraw":
            return "withdrawn"
        if not others:
            return "unanswered"
        return "agreed" if set(others) == {"agree"} else "disputed"

    @property
    def since(self) -> Since | None:
        """One seat can keep an earlier point open. It takes both to settle one whose passage is unchanged."""
        if not self.earlier:
            return None
        stances = list(self._stances.values())
        if self.raised_again or "agree" in stances:
            return "remains"
        if "doubt" in stances:
            return "remains" if self.earlier.since == "remains" else "changed"
        needed = 2 if self.earlier.since == "remains" else 1
        return "settled" if len(stances) >= needed else self.earlier.since

    @property
    def is_open(self) -> bool:
        return self.standing != "withdrawn" and self.since != "settled"

    @property
    def objection(self) -> str:
        objections = (g.answer for g in self.answers if g.seat != self.seat and g.answer.stance != "agree")
        reasons = [answer.reason for answer in objections]
        return reasons[-1] if reasons and self.standing == "disputed" else ""

    @cached_property
    def _offer(self) -> tuple[tuple[Replacement, ...], bool]:
        """The edits that were offered last, and whether both seats back them."""
        edits, both = self.point.edits, bool(self.earlier and self.earlier.edit_agreed)
        backers = {self.seat} - {None}
        for given in self.answers:
            if given.answer.edits and _changes(given.answer.edits) != _changes(edits):
                edits, both, backers = given.answer.edits, False, {given.seat}
            elif given.answer.edits or given.answer.stance == "agree":
                backers.add(given.seat)
        return edits, both or len(backers) == 2

    @property
    def edits(self) -> tuple[Replacement, ...]:
        return tuple(edit.model_copy(update={"path": self.path}) for edit in self._offer[0])

    @property
    def edit_agreed(self) -> bool:
        return self.standing == "agreed" and all(self._offer)

    @property
    def _quotes(self) -> list[Quote]:
        return [quote for quote in within(self.point, Quote) if quote.path == self.path]

    @cached_property
    def lines(self) -> tuple[int, int] | None:
        """The lines that the first edit changes, else the line on which the first quote starts."""
        if self.edits:
            edit = self.edits[0]
            first = self.text.count("\n", 0, self.text.index(edit.old)) + 1
            old, new = (text.removesuffix("\n").split("\n") for text in (edit.old, edit.new))
            # Lines that only make `old` unique are not part of the point.
            same = min(sum(1 for _ in takewhile(bool, map(eq, old, new))), len(old) - 1)
            return first + same, first + len(old) - 1
        found = (locate(quote.text, self.text, quote.line) for quote in self._quotes)
        return next(((line, line) for line in found if line), None)

    def awaits(self, seat: str) -> bool:
        """Whether the other seat has the last word on it, and something is left to agree on."""
        if self.earlier and seat not in self._stances:
            return self.is_open or self.earlier.since != "settled"
        last = self.answers[-1].seat if self.answers else self.seat
        is_done = self.edit_agreed if self.edits else self.standing == "agreed"
        return self.is_open and last != seat and not is_done

    def carried_to(self, text: str, made: set[Replacement]) -> EarlierPoint:
        """For a duel on the document once it reads `text`, which holds the edits `made`."""
        fits = not any(edit.why_unfit(text) for edit in self.edits)
        since: Since
        if self.edits and made.issuperset(self.edits):
            since = "settled"
        elif fits and all(locate(quote.text, text, quote.line) for quote in self._quotes):
            since = "remains"
        else:
            since = "changed"
        edits = self.edits if since == "remains" else ()
        now = {
            "claim": self.claim,
            "severity": self.severity,
            "edit": next(iter(edits), None),
            "more_edits": edits[1:],
        }
        return EarlierPoint(
            was=self.id,
            point=self.point.model_copy(update=now),
            standing=self.standing,
            edit_agreed=self.edit_agreed and bool(edits),
            since=since,
        )

    def to_json(self) -> dict[str, Any]:
        edits = [edit.model_dump() for edit in self.edits]
        origin = {"seat": self.seat, "turn": self.turn}
        return {
            "id": self.id,
            "claim": self.claim,
            "severity": self.severity,
            "standing": self.standing,
            **({"since": self.since, "was": self.earlier.was} if self.earlier else origin),
            "lines": list(self.lines) if self.lines else None,
            "checked": self.checked,
            "evidence": [item.model_dump(mode="json") for item in self.evidence],
            "edit": next(iter(edits), None),
            "more_edits": edits[1:],
            "edit_agreed": self.edit_agreed,
            "answers": [
                {"seat": given.seat, "turn": given.turn}
                | given.answer.model_dump(mode="json", exclude={"point"})
                for given in self.answers
            ],
        }


@dataclass(frozen=True)
class PointList:
    path: str
    text: str
    by_id: dict[str, ListedPoint]
    """The earlier points E1, E2, ..., then P1, P2, ... in the order in which they were raised."""

    @classmethod
    def of(
        cls, path: str, text: str, earlier: Sequence[EarlierPoint], turns: Sequence[TurnAccepted[DuelTurn]]
    ) -> Self:
        raised = [(said, point) for said in turns for point in said.turn.points]
        claims = {gist(point.claim) for _, point in raised}
        listed = [
            ListedPoint(
                f"E{n}", old.point, path, text, earlier=old, raised_again=gist(old.point.claim) in claims
            )
            for n, old in enumerate(earlier, 1)
        ] + [
            ListedPoint(f"P{n}", point, path, text, said.seat, said.number)
            for n, (said, point) in enumerate(raised, 1)
        ]
        answers: dict[str, list[GivenAnswer]] = {point.id: [] for point in listed}
        for said in turns:
            for answer in said.turn.answers:
                answers[answer.point].append(GivenAnswer(said.seat, said.number, answer))
        return cls(path, text, {one.id: replace(one, answers=tuple(answers[one.id])) for one in listed})

    @cached_property
    def gravest_first(self) -> list[ListedPoint]:
        return sorted(self.by_id.values(), key=lambda one: (not one.is_open, SEVERITIES.index(one.severity)))

    def carried_to(self, text: str) -> tuple[EarlierPoint, ...]:
        """The open points, for a duel on the document once it reads `text`."""
        points = [point for point in self.gravest_first if point.is_open and not point.raised_again]
        made = already_made([edit for point in points for edit in point.edits], self.text, text)
        return tuple(point.carried_to(text, made) for point in points)


def _changes(edits: Sequence[Replacement]) -> set[tuple[str, str]]:
    """Without their paths, which seats spell in several ways."""
    return {(edit.old, edit.new) for edit in edits}


@dataclass(frozen=True)
class Threshold:
    """`--fail-on`: the exit status that a duel's points call for."""

    severity: Severity | None = None
    agreed: Sequence[str] = ()
    undecided: Sequence[str] = ()
    """Disputed, unanswered, or with a passage that changed and was not judged. None of those is a pass."""
    unrated_dispute: bool = False
    """The participants disagree, but raised no point that would tell how gravely."""
    outdated: bool = False
    """The duel was resumed, and original over an earlier text than the one to be judged."""

    @property
    def exit_status(self) -> int:
        return 1 if self.agreed else 3 if self.undecided or self.unrated_dispute or self.outdated else 0


@dataclass
class Revision:
    """The points' edits, fitted into a document. A point's edits are made together or not at all."""

    splices: dict[Splice, str] = field(default_factory=dict)
    """Each with the first point that asks for it."""
    included: list[str] = field(default_factory=list)
    already_made: list[str] = field(default_factory=list)
    conflicts: dict[str, str] = field(default_factory=dict)
    """Why each point that was left out does not fit."""


def revision(edits: Mapping[str, Sequence[Replacement]], original: str, text: str) -> Revision:
    """Edits written for `original`, fitted into `text`. Of two points that overlap, the first is taken."""
    result = Revision()
    made = already_made([edit for point_edits in edits.values() for edit in point_edits], original, text)
    for point, point_edits in edits.items():
        to_make = [edit for edit in point_edits if edit not in made]
        if not to_make:
            result.already_made += [point] if point_edits else []
        elif why := _conflict(to_make, text, result.splices):
            result.conflicts[point] = why
        else:
            result.included.append(point)
            for edit in to_make:
                result.splices.setdefault(_splice(edit, text), point)
    return result


def overlap_each_other(edits: Sequence[Replacement], text: str) -> bool:
    return any(a.overlaps(b) for a, b in combinations((_splice(edit, text) for edit in edits), 2))


def already_made(edits: Sequence[Replacement], original: str, text: str) -> set[Replacement]:
    """The edits, written for `original`, whose new words stand in `text` in place of the old."""
    gone = [edit for edit in edits if text.count(edit.old) <= edit.applied_to(original).count(edit.old)]

    def with_the_others(edit: Replacement) -> str:
        # Only the text around a deletion shows that it was made, and other edits may have changed that.
        others = (other for other in gone if not overlap_each_other([edit, other], original))
        return reduce(
            lambda so_far, other: so_far if other.why_unfit(so_far) else other.applied_to(so_far),
            others,
            original,
        )

    return {
        edit
        for edit in gone
        if _was_applied(edit, original, text) or _was_applied(edit, with_the_others(edit), text)
    }


def _was_applied(edit: Replacement, original: str, text: str) -> bool:
    if edit.old not in original:
        return False
    if edit.applied_to(original) == text:
        return True
    original, text = f"\0{original}\0", f"\0{text}\0"
    start, end, new = _splice(edit, original)
    before, after = original[:start][-_MARGIN:], original[end : end + _MARGIN]
    # The author may have changed the text on one side, or on both.
    traces = [before + new + after, *([before + new, new + after] if new.strip() else [])]
    traces += [new] if len(new.strip()) > _MARGIN else []
    return any(text.count(trace) > original.count(trace) for trace in traces)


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
