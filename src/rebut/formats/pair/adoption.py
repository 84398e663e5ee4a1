"""Taking a debate that has only a folder into the log, so that it can go on."""

from contextlib import suppress

from pydantic import ValidationError

from rebut.core.debate import Continuation
from rebut.engine.launcher import Launcher
from rebut.engine.project import Project
from rebut.engine.records import Record
from rebut.errors import InputError
from rebut.formats.pair.checkout import Checkout
from rebut.formats.pair.debate import Pair
from rebut.formats.pair.events import Inherited, InheritedRound, Terms
from rebut.formats.pair.folders import PairFolders
from rebut.formats.pair.ratchet.folder import (
    ABANDONED,
    ADVERSARIAL,
    META,
    Folder,
    Verdict,
    check_continuing,
    stated_verdict,
)
from rebut.formats.pair.ratchet.folders import Folders
from rebut.formats.pair.ratchet.workflow import BUILT_IN, Workflow
from rebut.formats.pair.record import OWN_FIELD


def adopted(launcher: Launcher, id: str, how: Continuation) -> Pair | None:
    """The debate as its folder tells it, with nothing logged yet. To abandon one needs no log."""
    project, records = launcher.project, PairFolders(launcher.project)
    with project.locks.exclusive(id):
        check_continuing(folder := records.read(id), how)
        if how == "abandon":
            records.folders.settle(folder, Verdict("reject", "human", ABANDONED))
            return None
    checkout = Checkout(project.root)
    if not folder.id.isprintable():
        raise InputError(f"{folder.id!r} is not valid text, so it cannot be an id. Rename the folder.")
    own = found if isinstance(found := folder.meta.get(OWN_FIELD), dict) else {}
    fork = checkout.fork(str(own["base"]) if own.get("base") else None)
    opened = checkout.opening(launcher, folder.text("task"), _terms(launcher, folder, own), fork)
    rounds = (
        InheritedRound(number=number, texts=dict(texts), verdict=stated_verdict(texts.get(ADVERSARIAL, "")))
        for number, texts in folder.rounds.items()
    )
    pair = Pair(folder.id).after(
        opened.model_copy(update={"branch": folder.text("branch") or opened.branch}),
        Inherited(meta=folder.normal_meta(), rounds=tuple(rounds)),
    )
    return pair.after(pair.ending) if folder.status == "escalated" else pair


def enter(project: Project, pair: Pair) -> None:
    """The caller holds the debate's lease."""
    folders = Folders(project.root)
    # What could not be read is not in the log, and so is never overwritten.
    names = [
        name
        for name in folders.round_files(pair.id).values()
        if folders.round_text(pair.id, name) is not None
    ]
    names += [META] if folders.meta(pair.id) else []
    Record(project.root, pair.record).take_over(f"{pair.record}/{name}" for name in names)
    project.mailbox.open(Pair(pair.id), *pair.events)


def _terms(launcher: Launcher, folder: Folder, own: dict[str, object]) -> Terms:
    workflow, name = Workflow.load(launcher.project.root), folder.text("pair")
    if name not in workflow.names:
        launcher.watcher.note(
            f"This project has no pair {name!r} any more, so the built-in one takes its place."
        )
    terms = workflow.terms(name if name in workflow.names else BUILT_IN)
    stated = {"pair": name, "phase": folder.text("phase") or terms.phase, "max_rounds": folder.max_rounds}
    kept = {term: own[term] for term in ("guards", "escalation") if term in own}
    with suppress(ValidationError):
        return Terms.model_validate(terms.model_dump() | stated | kept)
    raise InputError(f"The field {OWN_FIELD!r} in the {META} of {folder.id} is damaged. Fix or remove it.")
