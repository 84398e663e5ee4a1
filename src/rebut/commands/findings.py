"""A person's answers to a finding, and the file in which a team keeps its waivers."""

import tomllib
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from pydantic import TypeAdapter, ValidationError

from rebut.commands.code import Code
from rebut.commands.following import successors, verify_named
from rebut.commands.project import Project
from rebut.commands.pruning import run_and_prune
from rebut.commands.requests import DisputeRequest, WaiveRequest
from rebut.core.debate import Debate
from rebut.core.events import Event, Seat
from rebut.core.model import explain
from rebut.engine.result import Result
from rebut.errors import InputError
from rebut.files import write_atomically
from rebut.formats.verify.debate import Verify
from rebut.formats.verify.events import Waived
from rebut.formats.verify.waivers import Waiver
from rebut.text.decoding import as_text, read_text
from rebut.text.quoting import printable

FILE_NAME = "rebut-waivers.toml"

_HEADER = (
    "# Findings that a person has accepted. Each holds until its code changes; delete one to revoke it.\n"
)


def _parse(text: str) -> list[Waiver]:
    try:
        entries = tomllib.loads(text).get("waivers", [])
        return TypeAdapter(list[Waiver]).validate_python(entries) if entries else []
    except ValidationError as error:
        first = explain(error)[0]
        place = f"waivers.{first.key}".rstrip(".")
        raise InputError(f"{FILE_NAME}: {place}: {first.problem}. Fix or delete that entry.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{FILE_NAME} is not valid TOML: {error}. Fix that line.") from None


def waive(project: Project, request: WaiveRequest) -> Result:
    """Accept a finding, or mark it as a false alarm: here and in later debates, until its code changes."""
    import tomlkit

    waivers = _waivers(verify_named(project, request.id), request)
    with project.locks.exclusive(FILE_NAME):
        text = _file_text(project)
        new = [waiver for waiver in dict.fromkeys(waivers) if waiver not in _parse(text)]
        # First, since a team's server may refuse the waiver, and then the file must not have it.
        result = project.perform(grant, request)
        if entries := [w.model_dump(exclude_defaults=True) | {"severity": w.severity} for w in new]:
            before = text.rstrip("\n") + "\n" if text.strip() else _HEADER
            write_atomically(project.root / FILE_NAME, f"{before}\n{tomlkit.dumps({'waivers': entries})}")
    return result


def grant(project: Project, request: WaiveRequest) -> Result:
    id = verify_named(project, request.id).id
    project.mailbox.change(id, lambda d: cast(Verify, d).waive(_waivers(cast(Verify, d), request)))
    return project.result(id)


def _waivers(verify: Verify, request: WaiveRequest) -> list[Waiver]:
    return verify.waivers(request.finding, printable(request.reason.strip()), false_alarm=request.false_alarm)


def on_disk(project: Project) -> tuple[Waiver, ...]:
    return tuple(_parse(_file_text(project)))


def in_force(project: Project, code: Code, on_disk: Sequence[Waiver]) -> tuple[Waiver, ...]:
    """A change cannot excuse itself: a waiver is the base's, or granted here. Deleting one revokes it."""
    waiving = project.log.find(format=Verify.format, flag="waived") if on_disk or project.is_shared else []
    granted = [event.waiver for one in waiving for event in project.mailbox.look(one.id).every(Waived)]
    # A team's log holds only what a person with the right to decide has granted, often with no checkout.
    granted = [waiver for waiver in granted if project.is_shared or waiver in on_disk]
    if code.base is None:
        return tuple(dict.fromkeys([*on_disk, *granted]))
    then, now = (
        _parse(as_text(project.trees.read(t, FILE_NAME) or b"", FILE_NAME)) for t in (code.base, code.tree)
    )
    return (*(waiver for waiver in then if waiver in now), *granted)


def _file_text(project: Project) -> str:
    path = project.root / FILE_NAME
    return read_text(path) if path.exists() else ""


def dispute(project: Project, request: DisputeRequest) -> Result:
    """Have two seats answer an argument against one finding. It is dismissed if both give way."""
    named = verify_named(project, request.id)
    oldest = named.fault(request.finding).oldest
    # Later verifies take a finding from the last one, so that is where its answer must stand.
    places = (
        (verify.id, case.id)
        for verify in successors(project, named)
        for case in sorted(verify.review.cases.values(), key=lambda case: case.id != oldest.id)
        if case.fingerprint == oldest.fingerprint and verify.id != named.id
    )
    id, finding = next(places, (named.id, request.finding))
    if id != named.id:
        request.watcher.note(f"{id} has followed {named.id}, so the dispute is heard there.")
    return project.perform(start_dispute, replace(request, id=id, finding=finding))


def start_dispute(project: Project, request: DisputeRequest) -> Result:
    verify, reason = verify_named(project, request.id), printable(request.reason.strip())
    seats = verify.dispute(request.finding, reason).seats
    project.locks.let_runner_leave(verify.id)
    with project.launcher(request, verify.config_tree) as launcher:
        launcher.assign(seats, _last_seats(project, verify))
        launcher.claim(verify.id)
        launcher.prepare()

        def disputing(latest: Debate) -> Sequence[Event]:
            disputed = cast(Verify, latest).dispute(request.finding, reason)
            return [*launcher.joins(latest), disputed, launcher.resumed()]

        project.mailbox.change(verify.id, disputing)
        return run_and_prune(project, launcher, verify.id)


def _last_seats(project: Project, verify: Verify) -> dict[str, Seat]:
    """A recheck has none of its own."""
    follows = verify.opened.memory.follows
    if verify.seats or not (follows and project.is_logged(follows[0])):
        return verify.seats
    return _last_seats(project, verify_named(project, follows[0]))
