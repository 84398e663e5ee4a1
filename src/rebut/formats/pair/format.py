"""The pair, as shared code sees it. Its record is a folder that ratchet may write too."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, ClassVar, cast

from rebut.engine.format import Format, Label
from rebut.errors import InputError
from rebut.formats.pair.folders import PairFolders
from rebut.formats.pair.ratchet.folder import META, document
from rebut.text.decoding import json_object
from rebut.text.quoting import one_line

if TYPE_CHECKING:
    from rebut.core.brief import Interview
    from rebut.core.debate import Continuation, Debate
    from rebut.core.events import Event
    from rebut.core.steps import Due
    from rebut.engine.launcher import Launcher
    from rebut.engine.project import Project
    from rebut.engine.result import Listing, Result
    from rebut.formats.pair.debate import Pair


class PairFormat(Format):
    name = "pair"
    tones: ClassVar = {
        "good": "consensus ACCEPT TRIVIAL_ACCEPT",
        "bad": "REJECT REGRESS",
        "warn": "escalated CONDITIONAL_ACCEPT",
    }
    takes_verdict = can_continue = ("escalated",)

    def rules(self) -> "type[Debate]":
        from rebut.formats.pair.debate import Pair

        return Pair

    def interview(self, debate: "Debate", due: "Due") -> "Interview | None":
        from rebut.formats.pair.interview import can_interview, interview

        pair = cast("Pair", debate)
        return partial(interview, pair, due) if can_interview(pair, due) else None

    def columns(self, listing: "Listing") -> Sequence[str]:
        facts = listing.details
        # Only the log can tell whether an unfinished debate is being run.
        status = f"initiated ({listing.status})" if listing.logged and not listing.outcome else listing.stage
        return facts["pair"], status, f"{facts['rounds']} rounds", facts["verdict"] or "pending"

    def label(self, outcome: str, headline: Mapping[str, Any]) -> Label:
        verdict = headline["verdict"]
        if headline.get("undone") and not self.awaits_decision(outcome, headline):
            return Label("undone", note=f"was {verdict or outcome}")
        if not verdict:
            return Label(outcome)
        return Label(verdict, "good" if outcome == "consensus" else None, outcome)

    def length(self, listing: "Listing") -> tuple[int, str]:
        return listing.details["rounds"], "round"

    def next_step(self, result: "Result") -> str:
        if not result.details.get("just_recovered"):
            return ""
        again = (
            f"pair --pair {result.details['pair']}" if result.outcome else f"continue {result.id} --restart"
        )
        return one_line(f"Run it again with `rebut {again}`, or remove it with `rebut delete {result.id}`.")

    def shared_records(self, project: "Project") -> PairFolders:
        return PairFolders(project)

    def rewritten(self, path: str, text: str, found: bytes | None) -> str | None:
        if found is None or PurePath(path).name != META or not (theirs := json_object(found)):
            return super().rewritten(path, text, found)
        # Other tools add fields of their own to this one file, and those must outlive a rewrite.
        ours = json.loads(text)
        if ours.items() <= theirs.items():
            return None
        return document(ours | {name: value for name, value in theirs.items() if name not in ours})

    def is_damaged(self, path: str, found: bytes) -> bool:
        return PurePath(path).name == META and json_object(found) is None

    def require_way(self, result: "Result") -> None:
        if result.status in ("interrupted", "waiting"):
            raise InputError(
                f"{result.id} stopped with {result.details['rounds_done']} of {result.details['max_rounds']} "
                "rounds done. Say how to continue it: --resume, --restart or --abandon."
            )

    def adopt(self, launcher: "Launcher", id: str, how: "Continuation") -> "Debate | None":
        from rebut.formats.pair.adoption import adopted

        return adopted(launcher, id, how)

    def log_adopted(self, project: "Project", debate: "Debate") -> None:
        from rebut.formats.pair.adoption import enter

        enter(project, cast("Pair", debate))

    def reseat(self, launcher: "Launcher", debate: "Debate") -> None:
        from rebut.formats.pair.start import reseat

        reseat(launcher, cast("Pair", debate))

    def catch_up(self, launcher: "Launcher", debate: "Debate", *, goes_on: bool) -> Sequence["Event"]:
        from rebut.formats.pair.start import catch_up

        return catch_up(launcher, cast("Pair", debate), goes_on=goes_on)

    def run(self, launcher: "Launcher", id: str) -> "Result":
        from rebut.formats.pair.running import run

        return run(launcher, id)


FORMAT = PairFormat()
