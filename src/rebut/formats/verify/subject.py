"""What a verify is about, and what of it the seats read."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from typing import ClassVar

from rebut.core.debate import Debate
from rebut.core.evidence import Finding
from rebut.core.scope import ScopeFile, ScopeRead
from rebut.core.tasks import CODE_EVENTS, FixesTried, GuardRun, GuardsRan, ProofsRerun
from rebut.formats.verify.cases import Case
from rebut.formats.verify.events import Disputed, VerifyOpened, Waived
from rebut.formats.verify.parts import Part, Split, split
from rebut.formats.verify.turns import Challenge, Evaluation, Framing, Synthesis
from rebut.formats.verify.waivers import Waiver
from rebut.text.quoting import estimate_tokens

INTENT = "(intent)"
"""The path by which a seat quotes what the change says that it is for."""
_RENUMBERED = 1000


def subject_key(tree: str, base: str | None, goal: str, paths: Sequence[str]) -> str:
    return sha256(json.dumps([tree, base, goal.casefold().split(), sorted(paths)]).encode()).hexdigest()


class VerifySubject(Debate):
    format = "verify"
    phases: ClassVar = {
        "scope": Framing,
        "evaluate": Evaluation,
        "challenge": Challenge,
        "synthesize": Synthesis,
    }
    own_events = (VerifyOpened, Waived, Disputed, ProofsRerun, FixesTried, *CODE_EVENTS)

    opened: VerifyOpened

    @property
    def tree(self) -> str:
        return self.opened.tree

    @property
    def base(self) -> str | None:
        return self.opened.base

    @property
    def key(self) -> str:
        return subject_key(self.tree, self.base, self.opened.goal, self.opened.paths)

    @property
    def lineage(self) -> str | None:
        return self.opened.lineage

    @property
    def was_opened_by_0_1(self) -> bool:
        return self.opened.revision is None

    @property
    def is_thorough(self) -> bool:
        return self.opened.effort in (None, "thorough")

    @property
    def finders(self) -> tuple[str, ...]:
        return self.opened.debaters[:1] if self.opened.effort == "quick" else self.opened.debaters

    @property
    def needs_explorer(self) -> bool:
        if self.opened.listing:
            return True
        has_question = self.opened.effort is None or bool(self.opened.goal and self.opened.effort != "quick")
        return has_question and bool(self.to_read)

    @cached_property
    def framing(self) -> Framing | None:
        return next((said.turn for said in self.turns if said.phase == "scope"), None)

    @cached_property
    def scope(self) -> ScopeRead | None:
        return self.latest(ScopeRead)

    @cached_property
    def files(self) -> dict[str, ScopeFile]:
        return {file.path: file for file in self.scope.files} if self.scope else {}

    @cached_property
    def to_read(self) -> dict[str, ScopeFile]:
        """The scope, less what the seats of an earlier verify have read."""
        if self.opened.is_recheck:
            return {}
        unread = self.opened.memory.unread
        return self.files if unread is None else {file.path: file for file in unread}

    @cached_property
    def shown(self) -> Split:
        return split(tuple(self.to_read.values()), self.opened.room)

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.shown.parts

    @property
    def part_numbers(self) -> range:
        """Release 0.1 cut a large scope in other places, so its finished parts cannot stand for today's."""
        texts = (file.text + file.diff for file in self.files.values() if self.was_opened_by_0_1)
        was_cut = sum(estimate_tokens(text) + 4 * text.count("\n") for text in texts) > self.opened.room
        first = _RENUMBERED + 1 if was_cut else 1
        return range(first, first + len(self.parts))

    @cached_property
    def source_paths(self) -> tuple[str, ...]:
        """Of the source files that are there to run, the most changed first."""
        files = (
            file
            for file in self.files.values()
            if file.kind == "source" and file.text.strip() and not file.is_only_renamed
        )
        return tuple(file.path for file in sorted(files, key=lambda file: -len(file.diff)))

    @property
    def checked_paths(self) -> tuple[str, ...]:
        return self.source_paths or tuple(path for path, file in self.files.items() if not file.deleted)

    @property
    def guard_runs(self) -> tuple[GuardRun, ...]:
        return ran.runs if (ran := self.latest(GuardsRan)) else ()

    @property
    def quotable(self) -> Mapping[str, str]:
        return {INTENT: "\n\n".join(self.opened.intent)} if self.opened.intent else {}

    def source_of(self, finding: Finding) -> str:
        """The accused file's text; empty where it is not in scope, or the accused lines are gone."""
        file = self.files.get(finding.accused.path)
        return file.text if file and not finding.accused.removed else ""

    def waiver_of(self, case: Case, reason: str) -> Waiver:
        finding = case.finding.model_copy(update={"severity": case.severity})
        return Waiver.of(finding, case.failing_run, case.fingerprint, self.source_of(finding), reason)

    @property
    def title(self) -> str:
        if self.opened.goal:
            return self.opened.goal
        where = ", ".join(self.opened.paths[:5]) + (", ..." if len(self.opened.paths) > 5 else "")
        if self.base:
            return f"Is the change from {self.opened.base_name} correct{f' in {where}' if where else ''}?"
        return f"Does the code in {where} do what it says?"

    @property
    def stage(self) -> str:
        if not self.due:
            return self.engine_task.stage if self.engine_task else "closing"
        phase, round = self.due[0].phase, self.due[0].round
        if phase == "evaluate" and len(self.parts) > 1:
            return f"evaluate, part {self.part_numbers.index(round) + 1} of {len(self.parts)}"
        if dispute := self.latest(Disputed):
            return f"challenge, dispute of {dispute.finding}"
        return f"challenge, round {round} of {self.opened.rounds}" if phase == "challenge" else phase

    @property
    def record(self) -> str:
        return self.opened.record
