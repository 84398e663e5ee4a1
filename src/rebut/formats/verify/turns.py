"""The turn of each phase."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from rebut.core.events import Turn
from rebut.core.evidence import Evidence, Finding, Run, Severity
from rebut.core.model import Lower, Model, Text, Upper

FindingId = Annotated[str, BeforeValidator(lambda id: f"F{str(id).strip().upper().removeprefix('F')}")]


class Framing(Turn):
    question: Text
    files: tuple[Text, ...] = ()


class Evaluation(Turn):
    findings: tuple[Finding, ...] = ()
    checks: tuple[Run, ...] = ()
    unread: tuple[Text, ...] = ()
    lacks: tuple[Text, ...] = ()


class Response(Model):
    finding: FindingId
    stance: Annotated[Literal["agree", "refute", "doubt", "withdraw"], Lower]
    reason: Text
    evidence: tuple[Evidence, ...] = ()
    duplicate_of: FindingId | None = None
    severity: Annotated[Severity | None, Lower] = None
    claim: str | None = None
    preexisting: bool | None = None


class Drop(Model):
    check: Annotated[str, Upper]
    reason: Text


class Challenge(Turn):
    responses: tuple[Response, ...] = ()
    findings: tuple[Finding, ...] = ()
    checks: tuple[Run, ...] = ()
    signoff: bool = False
    dropped: tuple[Drop, ...] = ()
    lacks: tuple[Text, ...] = ()


class Ruling(Model):
    finding: FindingId
    ruling: Annotated[Literal["stands", "falls", "undecided"], Lower]
    reason: Text
    evidence: tuple[Evidence, ...] = ()


class Synthesis(Turn):
    rulings: tuple[Ruling, ...] = ()
    recommendation: str = ""
