"""Where waivers are kept: a file that the team can commit, and the local log."""

import tomllib

from pydantic import TypeAdapter, ValidationError

from rebut.core.validation import explain
from rebut.engine.project import Project
from rebut.errors import InputError
from rebut.files import write_atomically
from rebut.formats.verify.rules.events import Waived
from rebut.formats.verify.rules.waivers import Waiver
from rebut.trees.frozen import Trees
from rebut.trees.text import as_text, read_text

FILE_NAME = "rebut-waivers.toml"

_HEADER = (
    "# Findings that a person has accepted. Each holds until its code changes; delete one to revoke it.\n"
)


def in_force(project: Project, base: str | None) -> list[Waiver]:
    """With a base, the file comes from there: a change cannot excuse itself."""
    if base is None:
        return _parse(_on_disk(project))
    committed = as_text(Trees(project.root).read(base, FILE_NAME) or b"", FILE_NAME)
    local = (project.mailbox.look(s.id) for s in project.log.summaries() if s.headline.get("waived"))
    return [*_parse(committed), *(event.waiver for debate in local for event in debate.every(Waived))]


def add(project: Project, waivers: list[Waiver]) -> None:
    import tomlkit

    with project.locks.exclusive(FILE_NAME):
        text = _on_disk(project)
        known = _parse(text)
        if new := [waiver.model_dump() for waiver in dict.fromkeys(waivers) if waiver not in known]:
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
