"""Starting, joining and resuming a duel."""

import os
from dataclasses import dataclass, replace
from itertools import count
from typing import Unpack, cast

from rebut.agents import cli
from rebut.core.events import OPEN, UNKNOWN_MODEL, Event, Seat
from rebut.core.evidence import Severity
from rebut.engine.journal import now
from rebut.engine.launcher import Launcher, Options, new_id
from rebut.engine.project import Project
from rebut.engine.queued import launcher_for
from rebut.engine.result import Result
from rebut.errors import InputError
from rebut.formats.duel.debate import ARGUED_OUT, Duel, DuelOpened
from rebut.formats.duel.documents import PIPED_NAME, Document, Source, read
from rebut.formats.duel.points import SEVERITIES
from rebut.formats.duel.titles import MAX_TOPIC_CHARS, identity, infer_topic, slug
from rebut.text.quoting import one_line

LAUNCHER_SEATS = ("critic", "defender")
RECORDS = ".rp1/work/debates"
MAX_NAME_CHARS = 100


def duel(
    document: Source,
    *,
    topic: str | None = None,
    model_id: str | None = None,
    again: bool = False,
    fail_on: Severity | None = None,
    **options: Unpack[Options],
) -> Result:
    """Have two participants argue over a document: a path, or a stream of text.

    An unfinished duel on it is resumed. A duel on a revised document follows the last one, unless `again`
    starts anew on the same text. `fail_on` makes points of that severity or graver set the exit status.
    """
    _require_severity(fail_on)
    doc = read(document, options.get("root"))
    with Project(options.get("root"), near=doc.folder) as project, launcher_for(project, options) as launcher:
        subject = _Subject.of(project, doc, topic)
        latest = subject.latest_duel()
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
        if latest and subject.is_settled_by(latest) and not again:
            launcher.watcher.note("This duel was argued to its end. --again starts a new one.")
            return _judged(project.result(latest.id), subject, fail_on)
        launcher.prepare()
        id = _enter(launcher, subject, whole=True, again=again, fail_on=fail_on)
        return _judged(launcher.run(id), subject, fail_on)


def join(
    document: Source,
    name: str,
    *,
    topic: str | None = None,
    model_id: str | None = None,
    again: bool = False,
    fail_on: Severity | None = None,
    **options: Unpack[Options],
) -> Result:
    """Take one seat of a duel. With an agent, argue to the end; without, return once seated."""
    _require_severity(fail_on)
    doc = read(document, options.get("root"))
    name = one_line(name)
    if not 0 < len(name) <= MAX_NAME_CHARS:
        raise InputError(f"A participant's name must have 1 to {MAX_NAME_CHARS} characters. Choose another.")
    with Project(options.get("root"), near=doc.folder) as project, launcher_for(project, options) as launcher:
        subject = _Subject.of(project, doc, topic)
        if options.get("agents"):
            launcher.assign([name])
        else:
            launcher.fill(Seat(name=name, harness=cli.host() or "unknown"), OPEN)
        _label(launcher, model_id)
        latest = subject.latest_duel()
        if latest and subject.is_settled_by(latest) and not again:
            return _judged(project.result(latest.id), subject, fail_on)
        launcher.prepare()
        id = _enter(launcher, subject, whole=False, again=again, fail_on=fail_on)
        for other in project.log.find(format=Duel.format, stage="waiting for a participant"):
            if other.id != id and (other.key or "").startswith(f"{subject.path}\n"):
                launcher.watcher.note(
                    f"Duel {other.id} on this document is waiting for a participant, but on another topic. "
                    f"To join that one, give --topic {other.title!r}."
                )
        result = project.result(id) if launcher.seats[name].is_open else launcher.run(id)
        return _judged(result, subject, fail_on)


@dataclass(frozen=True)
class _Subject:
    project: Project
    path: str
    text: str
    topic: str
    piped: bool

    @classmethod
    def of(cls, project: Project, document: Document, topic: str | None) -> "_Subject":
        name = PIPED_NAME
        if path := document.path:
            name = (path.relative_to(project.root) if path.is_relative_to(project.root) else path).as_posix()
        topic = one_line(topic or "") or infer_topic(document.text, name)
        if len(topic) > MAX_TOPIC_CHARS:
            raise InputError(f"The topic is over {MAX_TOPIC_CHARS:,} characters. Give a shorter --topic.")
        return cls(project, name, document.text, topic, piped=path is None)

    def latest_duel(self) -> Duel | None:
        found = self.project.log.find(format=Duel.format, key=identity(self.path, self.topic), limit=1)
        return self.look(found[0].id) if found else None

    def look(self, id: str) -> Duel:
        return cast(Duel, self.project.mailbox.look(id))

    def followed_duel(self, latest: Duel | None, *, again: bool) -> Duel | None:
        """The last one on this topic. Where the topic is the file's title, it may have had another."""
        if self.piped and self.topic == PIPED_NAME:
            return None  # With neither a name nor a title, nothing says that this is the same document.
        if not self.piped and self.topic == infer_topic(self.text, self.path):
            on_file = self.project.log.find(format=Duel.format, lineage=self.path)
            ended = (self.look(summary.id) for summary in on_file if summary.outcome)
            latest = next((duel for duel in ended if duel.topic_is_title or duel.title == self.topic), latest)
        return None if again and latest and latest.opened.text == self.text else latest

    def is_settled_by(self, duel: Duel) -> bool:
        return bool(duel.closed and duel.closed.outcome in ARGUED_OUT and duel.opened.text == self.text)

    def free_record(self) -> str:
        stem = f"{RECORDS}/{now():%Y-%m-%d}-{slug(self.topic)}"
        names = (f"{stem}{f'-{n}' if n > 1 else ''}.md" for n in count(1))
        log, root = self.project.log, self.project.root
        return next(n for n in names if not log.find(record=n, limit=1) and not os.path.lexists(root / n))


def _enter(
    launcher: Launcher, subject: _Subject, *, whole: bool, again: bool, fail_on: Severity | None
) -> str:
    """Seat the launcher's participants in the subject's unfinished duel, or in a new one."""
    project = launcher.project
    # Under one lock, two who come at the same instant get one duel, and two duels never share a record.
    with project.locks.exclusive("duels"):
        latest = subject.latest_duel()
        if latest and not latest.closed:
            if subject.piped and latest.opened.text != subject.text:
                raise InputError(
                    f"{latest.id} is unfinished, and is about other piped text on this topic. "
                    f"Give another --topic, or finish it with `rebut continue {latest.id}`."
                )
            for seat in launcher.seats.values():
                latest.admit(seat.name)
            stalled = project.find(latest.id).status(project.locks) == "interrupted"
            launcher.claim(latest.id, whole=whole)
            resumed: list[Event] = [launcher.resumed()] if stalled else []
            return project.mailbox.change(latest.id, lambda duel: [*resumed, *launcher.joins(duel)]).id
        followed = subject.followed_duel(latest, again=again)
        opened = DuelOpened(
            path=subject.path,
            text=subject.text,
            topic=subject.topic,
            record=latest.record if latest else subject.free_record(),
            earlier=latest.records()[latest.record] if latest else "",
            piped=subject.piped,
            follows=followed.id if followed else None,
            earlier_points=followed.point_list.carried_to(subject.text) if followed else (),
            fail_on=fail_on,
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


def _require_severity(fail_on: str | None) -> None:
    if fail_on is not None and fail_on not in SEVERITIES:
        raise InputError(f"{fail_on!r} is no severity to fail on. Give one of: {', '.join(SEVERITIES)}.")


def _judged(result: Result, subject: _Subject, fail_on: Severity | None) -> Result:
    """By this command's `fail_on`, which need not be the one that the duel began with."""
    if result.outcome not in ARGUED_OUT:
        return result
    duel = subject.look(result.id)
    threshold = replace(duel.threshold(fail_on), outdated=bool(fail_on) and duel.opened.text != subject.text)
    conclusion = duel.conclusion_at(threshold, result.record)
    text = result.text.removesuffix(result.conclusion) + conclusion
    return replace(result, exit_status=threshold.exit_status, conclusion=conclusion, text=text)
