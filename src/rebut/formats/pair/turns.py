"""The turn of each seat. A phase has its seat's name."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from rebut.core.events import Turn
from rebut.core.evidence import Finding
from rebut.core.model import Lower, Model, Text, Upper

Keyword = Literal["ACCEPT", "TRIVIAL_ACCEPT", "CONDITIONAL_ACCEPT", "REJECT", "REGRESS"]

_Number = Annotated[int, BeforeValidator(lambda n: n.strip(" cC") if isinstance(n, str) else n)]


class Objection(Model):
    """Why an earlier finding is wrong."""

    finding: Annotated[Text, Upper]
    reason: Text


class Defence(Turn):
    summary: Text
    refutes: tuple[Objection, ...] = ()


class Attack(Turn):
    verdict: Annotated[Keyword, Upper]
    reasoning: Text
    findings: tuple[Finding, ...] = ()
    withdraws: tuple[Objection, ...] = ()
    conditions: tuple[Text, ...] = ()
    conditions_met: tuple[_Number, ...] = ()
    regress_to: Annotated[str | None, Lower] = None

    @property
    def is_grave(self) -> bool:
        return any(finding.counts for finding in self.findings)


class Tiebreak(Turn):
    decision: Annotated[Literal["accept", "modify", "reject"], Lower]
    reasoning: Text
    required_changes: tuple[Text, ...] = ()
