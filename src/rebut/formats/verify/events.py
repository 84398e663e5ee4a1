"""The turn of each phase, and the events that only a verify logs."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from rebut.core.events import Event, Opened, Turn
from rebut.core.evidence import Evidence, Finding, Run, Severity
from rebut.core.model import Lower, Model, Text, Upper
from rebut.core.scope import ScopeFile
from rebut.core.standings import Standing
from rebut.core.tasks import Guard
from rebut.formats.verify.waivers import Waiver

EXPLORER, SYNTHESIZER = "explorer", "synthesizer"
INTENT = "(intent)"
"""The path by which a seat quotes what the change says that it is for."""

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


Effort = Literal["quick", "standard", "thorough"]


class Revision(Model):
    """Where the code under review came from."""

    base_commit: str | None = None
    head_commit: str | None = None
    """None where the code is no commit's."""
    branch: str | None = None
    pull_request: str | None = None
    head: str | None = None
    """The ref that the user named, where the code is not the checkout's."""
    checkout_commit: str | None = None
    committed_at: int | None = None
    """When `head_commit` was made, in seconds."""
    from_fork: bool = False


class Earlier(Model):
    """A finding that an earlier verify hands on."""

    id: str
    finding: Finding
    """Its evidence is the runs that reproduced it."""
    standing: Standing
    fingerprint: str
    found_by: tuple[str, ...] = ()
    code_changed: bool = False
    """Since a seat last judged the accused code. This matters only for a finding with no run."""
    was_fixed: bool = False
    is_pending: bool = False
    """It is unresolved only because its hearing was cut short, so the seats go on with it."""
    refuted: Literal["in words", "with evidence"] | None = None


class Memory(Model):
    """What a verify takes over from those that it follows."""

    follows: tuple[str, ...] = ()
    unfinished: tuple[str, ...] = ()
    """Those of them that had not ended, and so may find more."""
    findings: tuple[Earlier, ...] = ()
    trusted: bool = True
    """False for state that the change's author could have written."""
    last_read: str | None = None
    """The last verify whose seats read their whole scope."""
    unread: tuple[ScopeFile, ...] | None = None
    """What has changed since that one, where the seats are spared the rest."""
    tested: tuple[str, ...] = ()
    """The spared files that a passing run depended on."""
    seen_intent: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    """Where the last review fell short, for a recheck, which reviews nothing."""


class VerifyOpened(Opened):
    goal: str
    """The user's own words; empty when they gave none."""
    tree: str
    base: str | None = None
    base_name: str = ""
    paths: tuple[str, ...] = ()
    listing: tuple[str, ...] = ()
    """The files that the explorer may choose from, where the user fixed none."""
    debaters: tuple[str, ...]
    rounds: int
    room: int
    """Tokens of code in one brief. Fixed here, so that the parts stay the same if the agents change."""
    first_part: int = 1
    """The round in which the first part of the scope is evaluated."""
    guards: tuple[Guard, ...] = ()
    require_runs: bool = False
    waivers: tuple[Waiver, ...] = ()
    record: str
    effort: Effort = "thorough"
    is_recheck: bool = False
    revision: Revision = Revision()
    lineage: str | None = None
    exclude: tuple[str, ...] = ()
    intent: tuple[str, ...] = ()
    """What the change says that it is for: a pull request's text, and commit messages."""
    team_rules: dict[str, str] = Field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """What the user should know about how the code was chosen."""
    run_seconds: float = 60
    memory: Memory = Memory()


class Waived(Event):
    waiver: Waiver


class Disputed(Event):
    """A person argues against a finding, and these seats answer in a round of their own."""

    finding: str
    reason: str
    seats: tuple[str, ...]
    round: int
