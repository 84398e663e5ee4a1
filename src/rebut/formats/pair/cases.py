"""A finding, and what has become of it in later rounds."""

from dataclasses import dataclass

from rebut.core.evidence import Finding, Run
from rebut.core.model import within
from rebut.core.standings import Hearing, Standing, standing
from rebut.core.tasks import Rerun, Since


@dataclass
class Case:
    id: str
    round: int
    """0 for one that came from a review, or from before a restart."""
    finding: Finding
    answered: bool = False
    """The generative seat has had a turn since."""
    refutation: str = ""
    withdrawal: str = ""
    rerun: Rerun | None = None
    """Its reproduction, on the latest tree."""

    @property
    def reproduction(self) -> Run | None:
        return self._hearing().reproduction

    @property
    def to_rerun(self) -> Finding:
        # Its fix was written for code that has changed since.
        return self.finding.model_copy(update={"evidence": (self.reproduction,), "fix": ()})

    @property
    def since(self) -> Since:
        return self.rerun.since if self.rerun else "new"

    @property
    def still_fails(self) -> bool:
        """A run that now fails in another way, or no longer needs the accused code, has not passed."""
        return self.since in ("open", "stale")

    @property
    def is_unfixed_proof(self) -> bool:
        return (
            self.finding.counts and bool(self.reproduction) and self.since != "fixed" and not self.withdrawal
        )

    def bars(self, *, ruling: bool = False) -> bool:
        """Whether it rules out an acceptance. A `ruling` may side with any refutation."""
        is_contested = self._hearing().contested or (ruling and bool(self.refutation))
        return self.finding.counts and self.still_fails and not is_contested

    def standing(self, *, accepted: bool) -> Standing:
        """`accepted` is whether the change was accepted after this was raised."""
        if self.since == "fixed":
            return "settled"
        is_over = accepted and self.finding.counts
        # With no run to go by, an acceptance after the builder's turn says that it was dealt with.
        if is_over and self.answered and not (self.rerun or self.refutation or self.withdrawal):
            return "settled"
        return standing(self.finding, self._hearing(falls=is_over or bool(self.withdrawal)))

    def _hearing(self, *, falls: bool = False) -> Hearing:
        runs = list(within(self.finding, Run))
        return Hearing(
            runs,
            # The generative seat answers in words, and those cannot contest a control.
            answered=self.answered or any(run.control for run in runs),
            refuted="in words" if self.refutation else None,
            withdrawn=bool(self.withdrawal),
            ruling="falls" if falls else None,
        )
