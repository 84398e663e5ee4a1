"""Starting, joining and resuming a duel."""

import os
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Unpack, cast

from rebut.agents import cli
from rebut.core.events import OPEN, UNKNOWN_MODEL, Event, Seat
from rebut.core.quoting import one_line, printable
from rebut.engine.journal import now
from rebut.engine.launcher import Launcher, Options, new_id
from rebut.engine.project import Project, Root
from rebut.engine.result import Result
from rebut.errors import InputError
from rebut.formats.duel.rules.debate import ARGUED_OUT, Duel, DuelOpened
from rebut.formats.duel.rules.naming import MAX_TOPIC_CHARS, identity, infer_topic, slug
from rebut.trees.text import read_text

LAUNCHER_SEATS = ("critic", "defender")
RECORDS = ".rp1/work/debates"
MAX_NAME_CHARS = 100

Document = str | os.PathLike[str]


def duel(
    document: Document,
    *,
    topic: str | None = None,
    model_id: str | None = None,
    again: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Have two participants argue over a Markdown document. An unfinished duel on it is resumed."""
    path, text = _read(document, options.get("root"))
    with Project(options.get("root"), near=path.parent) as project, Launcher(project, options) as launcher:
        source = _Source.of(project, path, text, topic)
        latest = source.latest_duel()
        before = latest.seats if latest and not latest.closed else {}
        # Whoever joined in person keeps their seat, and the launcher fills what is left.
        names = [*before, *(name for name in LAUNCHER_SEATS if name not in before)][:2]
        mine = [name for name in names if name in LAUNCHER_SEATS]
        if not mine:
            raise InputError(
                f"{' and '.join(names)} are in a duel on this topic. Rejoin with --participant-name, "
                "or give another --topic."
            )
        launcher.assign(mine, before)
        _label(launcher, model_id)
        if latest and source.is_settled_by(latest) and not again:
            launcher.watcher.note("This duel was argued to its end. --again starts a new one.")
            return project.result(latest.id)
        launcher.prepare()
        return launcher.run(_enter(launcher, source, whole=True))


def join(
    document: Document,
    name: str,
    *,
    topic: str | None = None,
    model_id: str | None = None,
    again: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Take one seat of a duel. With an agent, argue to the end; without, return once seated."""
    path, text = _read(document, options.get("root"))
    name = one_line(name)
    if not 0 < len(name) <= MAX_NAME_CHARS:
        raise InputError(f"A participant's name must have 1 to {MAX_NAME_CHARS} characters. Choose another.")
    with Project(options.get("root"), near=path.parent) as project, Launcher(project, options) as launcher:
        source = _Source.of(project, path, text, topic)
        if options.get("agents"):
            launcher.assign([name])
        else:
            launcher.fill(Seat(name=name, harness=cli.host() or "unknown"), OPEN)
        _label(launcher, model_id)
        latest = source.latest_duel()
        if latest and source.is_settled_by(latest) and not again:
            return project.result(latest.id)
        launcher.prepare()
        id = _enter(launcher, source, whole=False)
        for other in project.log.summaries():
            waits = other.stage == "waiting for a participant" and other.id != id
            if waits and (other.key or "").startswith(f"{source.path}\n"):
                launcher.watcher.note(
                    f"Duel {other.id} on this document is waiting for a participant, but on another topic. "
                    f"To join that one, give --topic {other.title!r}."
                )
        return project.result(id) if launcher.seats[name].is_open else launcher.run(id)


@dataclass(frozen=True)
class _Source:
    project: Project
    path: str
    text: str
    topic: str

    @classmethod
    def of(cls, project: Project, path: Path, text: str, topic: str | None) -> "_Source":
        inside = path.is_relative_to(project.root)
        name = (path.relative_to(project.root) if inside else path).as_posix()
        topic = one_line(topic or "") or one_line(infer_topic(text, name))
        if len(topic) > MAX_TOPIC_CHARS:
            raise InputError(f"The topic is over {MAX_TOPIC_CHARS:,} characters. Give a shorter --topic.")
        return cls(project, name, text, topic)

    def latest_duel(self) -> Duel | None:
        key = identity(self.path, self.topic)
        ids = [summary.id for summary in self.project.log.summaries() if summary.key == key]
        return cast(Duel, self.project.mailbox.look(ids[-1])) if ids else None

    def is_settled_by(self, duel: Duel) -> bool:
        return bool(duel.closed and duel.closed.outcome in ARGUED_OUT and duel.opened.text == self.text)

    def free_record(self) -> str:
        stem = f"{RECORDS}/{now():%Y-%m-%d}-{slug(self.topic)}"
        taken = {summary.record for summary in self.project.log.summaries()}
        names = (f"{stem}{f'-{n}' if n > 1 else ''}.md" for n in count(1))
        return next(n for n in names if n not in taken and not os.path.lexists(self.project.root / n))


def _enter(launcher: Launcher, source: _Source, *, whole: bool) -> str:
    """Seat the launcher's participants in the source's unfinished duel, or in a new one."""
    project = launcher.project
    # Under one lock, two who come at the same instant get one duel, and two duels never share a record.
    with project.locks.exclusive("duels"):
        latest = source.latest_duel()
        if latest and not latest.closed:
            for seat in launcher.seats.values():
                latest.admit(seat.name)
            stalled = project.find(latest.id).status(project.locks) == "interrupted"
            launcher.claim(latest.id, whole=whole)
            resumed: list[Event] = [launcher.resumed()] if stalled else []
            return project.mailbox.change(latest.id, lambda duel: [*resumed, *launcher.joins(duel)]).id
        opened = DuelOpened(
            path=source.path,
            text=source.text,
            topic=source.topic,
            record=latest.record if latest else source.free_record(),
            earlier=latest.records()[latest.record] if latest else "",
            turn_timeout=launcher.turn_timeout,
            unconfined=launcher.unconfined,
        )
        id = new_id(Duel.format)
        launcher.claim(id, whole=whole)
        return project.mailbox.open(Duel(id), opened, *launcher.joins()).id


def _label(launcher: Launcher, model_id: str | None) -> None:
    for name, seat in launcher.seats.items():
        if seat.model == UNKNOWN_MODEL and (label := one_line(model_id or "")[:MAX_NAME_CHARS]):
            launcher.seats[name] = seat.model_copy(update={"model": label})


def _read(document: Document, root: Root) -> tuple[Path, str]:
    path = Path(os.path.expanduser(document))  # noqa: PTH111
    if root is not None and not os.path.lexists(path) and os.path.lexists(Path(root, path)):
        path = Path(root, path)
    if os.path.isfile(path) and path.suffix.lower() not in (".md", ".markdown"):  # noqa: PTH113
        raise InputError(f"{path} is not Markdown. A duel needs a .md or .markdown file.")
    text = read_text(path)
    if not text.strip():
        raise InputError(f"{path} is empty. Write the plan to argue over, then run this again.")
    if printable(str(path := path.resolve())) != str(path):
        raise InputError(f"The name {str(path)!r} is not valid text. Rename the file.")
    return path, text
