"""Pair debates that have a folder and are not in the log: another tool's, or another clone's."""

from contextlib import suppress
from dataclasses import dataclass

from rebut.api.result import UNFINISHED, Result
from rebut.core.quoting import one_line
from rebut.errors import InputError, RebutError
from rebut.formats.pair.folder import DEBATES, META, VERDICT, Folder, stamp
from rebut.log.summary import Summary
from rebut.ratchet.folders import Folders

DAMAGED = "damaged"
"""The stage of a folder that has neither a sound `meta.json` nor rounds to rebuild one from."""


@dataclass(frozen=True)
class Shelf:
    folders: Folders

    def summary(self, id: str) -> Summary:
        """Writes nothing."""
        folder = self.folders.read(id, whole=False)
        folder = folder or Folder(id, {"pair": self.folders.pair_of(id), "status": DAMAGED})
        has_ended = not folder.is_unfinished and folder.status != DAMAGED
        return Summary(
            id=id,
            format="pair",
            title=folder.text("task") or folder.text("pair"),
            created=stamp((folder.time("started") or self.folders.began(id)).astimezone()),
            record=f"{DEBATES}/{id}",
            stage=folder.status,
            outcome=folder.status if has_ended else None,
            stopped=not has_ended,
            headline=folder.headline(),
        )

    def folder(self, id: str) -> Folder:
        if folder := self.folders.read(id):
            return folder
        raise InputError(
            f"{id} cannot be recovered: its {META} is {self.folders.damage(id)}, and it has no rounds. "
            f"Restore {self.folders.root / DEBATES / id} from git or a backup, "
            f"or remove it with `rebut delete {id}`."
        )

    def result(self, id: str) -> Result:
        """Rebuilds a `meta.json` that is missing or damaged."""
        folder, record = self.folder(id), str(self.folders.root / DEBATES / id)
        if is_rebuilt := self.folders.meta(id) is None:
            with suppress(RebutError):  # A folder that cannot be written can still be read.
                self.folders.write_meta(id, folder.meta)
        facts = "\n".join(
            [*(f"Caution: {caution}" for caution in self.cautions(id)), f"Record: {one_line(record)}"]
        )
        turns = [
            {"seat": seat, "phase": seat, "round": number, "turn": {"text": texts[seat]}}
            for number, texts in folder.rounds.items()
            for seat in sorted(texts, reverse=True)
        ]
        verdict, goes_on = folder.verdict, folder.is_unfinished
        return Result(
            id=id,
            format="pair",
            topic=folder.text("task") or folder.text("pair"),
            status="interrupted" if goes_on else "complete",
            outcome=None if goes_on else folder.status,
            reason="Its folder shows it unfinished." if goes_on else verdict.reasoning if verdict else None,
            exit_status=UNFINISHED if goes_on else verdict.exit_status if verdict else 3,
            record=record,
            turns=len(turns),
            root=str(self.folders.root),
            details=folder.details() | {"cautions": self.cautions(id), "just_recovered": is_rebuilt},
            transcript=[{"number": number, **turn} for number, turn in enumerate(turns, 1)],
            text=folder.transcript(facts),
            conclusion=folder.conclusion(facts),
        )

    def cautions(self, id: str) -> list[str]:
        is_unreadable = self.folders.holds(id, VERDICT) and not self.folders.filed_verdict(id)
        return [
            f"Its {VERDICT} holds no decision (accept, modify or reject), and is ignored."
        ] * is_unreadable
