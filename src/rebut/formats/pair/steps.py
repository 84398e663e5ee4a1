"""The engine tasks that only a pair asks for."""

from dataclasses import dataclass
from datetime import datetime

from rebut.core.steps import FormatTask


@dataclass(frozen=True)
class PairTask(FormatTask):
    format = "pair"


@dataclass(frozen=True)
class CompareFiles(PairTask):
    """Compare the files on disk with `tree`, and with them the ignored files written `since`."""

    tree: str
    since: datetime

    @property
    def stage(self) -> str:
        return "comparing the files on disk"


@dataclass(frozen=True)
class Recheck(PairTask):
    review: str
    review_format: str
    unconfined: bool

    @property
    def stage(self) -> str:
        return "rechecking"
