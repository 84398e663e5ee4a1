"""The folders of pair debates. One may be in no log: another tool's, or another clone's."""

from contextlib import suppress
from typing import TYPE_CHECKING, cast

from rebut.engine.records import Record
from rebut.engine.result import UNFINISHED, Result
from rebut.errors import InputError, RebutError
from rebut.formats.pair.ratchet.folder import DEBATES, META, VERDICT, Folder, Verdict, check_deciding, stamp
from rebut.formats.pair.ratchet.folders import Folders
from rebut.store.locks import ENGINE
from rebut.store.protocols import DAMAGED, Summary
from rebut.text.quoting import one_line

if TYPE_CHECKING:
    from rebut.core.events import Decided
    from rebut.engine.project import Project
    from rebut.formats.pair.debate import Pair


class PairFolders:
    def __init__(self, project: "Project") -> None:
        self._project = project
        self.folders = Folders(project.root)

    def ids(self) -> list[str]:
        return self.folders.ids()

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

    def read(self, id: str) -> Folder:
        if folder := self.folders.read(id):
            return folder
        raise InputError(
            f"{id} cannot be recovered: its {META} is {self.folders.damage(id)}, and it has no rounds. "
            f"Restore {self.folders.root / DEBATES / id} from git or a backup, "
            f"or remove it with `rebut delete {id}`."
        )

    def result(self, id: str) -> Result:
        """Rebuilds a `meta.json` that is missing or damaged."""
        folder, record = self.read(id), str(self.folders.root / DEBATES / id)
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

    def is_whole(self, id: str) -> bool:
        return self.folders.meta(id) is not None

    def was_removed(self, summary: Summary) -> bool:
        return (
            not self.folders.holds(summary.id)
            and Record(self._project.root, summary.record).was_written
            and not self._project.locks.is_leased(summary.id, ENGINE)
        )

    def synced(self, summary: Summary) -> Summary:
        """Takes a `verdict.json` that someone else wrote into the log."""
        filed = self.folders.filed_verdict(summary.id)
        if not filed or not self._project.log.writable:
            return summary
        if (summary.headline["decided_by"], summary.headline["verdict"]) == ("human", filed.decision.lower()):
            return summary
        from rebut.store.codec import summarize

        mailbox = self._project.mailbox
        return summarize(
            mailbox.change(summary.id, lambda pair: cast("Pair", pair).with_filed_verdict(filed))
        )

    def check_verdict(self, id: str) -> None:
        check_deciding(self.read(id))

    def settle(self, id: str, decided: "Decided") -> None:
        with self._project.locks.exclusive(id):
            check_deciding(folder := self.read(id))
            self.folders.settle(folder, Verdict(decided.decision, "human", decided.reason, decided.required))

    def remove(self, id: str) -> None:
        # All of it: anything left there would be listed as a damaged debate.
        self.folders.remove(id)
