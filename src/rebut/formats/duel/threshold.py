"""`--fail-on`: the exit status that a duel's points call for."""

from collections.abc import Sequence
from dataclasses import dataclass

from rebut.core.evidence import Severity
from rebut.formats.duel.points import SEVERITIES, ListedPoint


@dataclass(frozen=True)
class Threshold:
    severity: Severity | None = None
    agreed: Sequence[str] = ()
    undecided: Sequence[str] = ()
    """Disputed, unanswered, or with a passage that changed and was not judged. None of those is a pass."""
    unrated_dispute: bool = False
    """The participants disagree, but raised no point that would tell how gravely."""
    outdated: bool = False
    """The duel was resumed, and argued over an earlier text than the one to be judged."""

    @property
    def exit_status(self) -> int:
        return 1 if self.agreed else 3 if self.undecided or self.unrated_dispute or self.outdated else 0


def threshold(
    severity: Severity | None, points: Sequence[ListedPoint], *, unrated_dispute: bool
) -> Threshold:
    if severity is None:
        return Threshold()
    counted = [point for point in points if SEVERITIES.index(point.severity) <= SEVERITIES.index(severity)]
    agreed = [point.id for point in counted if point.standing == "agreed" and point.since != "changed"]
    undecided = [point.id for point in counted if point.id not in agreed]
    return Threshold(severity, agreed, undecided, unrated_dispute)
