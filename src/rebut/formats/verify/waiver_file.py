"""Where waivers are kept: a file that the team can commit, and the local log."""

import tomllib

from pydantic import TypeAdapter, ValidationError

from rebut.core.model import explain
from rebut.engine.project import Project
from rebut.errors import InputError
from rebut.files import write_atomically
from rebut.formats.verify.events import Waived
from rebut.formats.verify.waivers import Waiver
from rebut.git.frozen import Trees
from rebut.text.decoding import as_text, read_text

FILE_NAME = "rebut-waivers.toml"

_HEADER = (
    "# Findings that a person has accepted. Each holds until its code changes; delete one to revoke it.\n"
)


def in_force(project: Project, trees: Trees, tree: str, base: str | None) -> list[Waiver]:
    """A change cannot excuse itself: a waiver is the base's, or granted here. Deleting one revokes it."""
    on_disk = _parse(_on_disk(project))
    # A team's log holds only what a person with the right to decide has granted, often with no checkout.
    shared = _granted(project) if project.team else []
    if base is None:
        return [*on_disk, *(waiver for waiver in shared if waiver not in on_disk)]
    then, now = (_parse(as_text(trees.read(side, FILE_NAME) or b"", FILE_NAME)) for side in (base, tree))
    local = _granted(project) if on_disk and not project.team else []
    return [*(waiver for waiver in then if waiver in now), *(w for w in local if w in on_disk), *shared]


def _granted(project: Project) -> list[Waiver]:
    waiving = (project.mailbox.look(found.id) for found in project.log.find(format="verify", flag="waived"))
    return [event.waiver for debate in waiving for event in debate.every(Waived)]


def add(project: Project, waivers: list[Waiver]) -> None:
    import tomlkit

    with project.locks.exclusive(FILE_NAME):
        text = _on_disk(project)
        known = _parse(text)
        if new := [
            waiver.model_dump(exclude_defaults=True) | {"severity": waiver.severity}
            for waiver in dict.fromkeys(waivers)
            if waiver not in known
        ]:
            before = text.rstrip("\n") + "\n" if text.strip() else _HEADER
            write_atomically(project.root / FILE_NAME, f"{before}\n{tomlkit.dumps({'waivers': new})}")


def _on_disk(project: Project) -> str:
    path = project.root / FILE_NAME
    return read_text(path) if path.exists() else ""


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
