"""An agent's program, and what it needs from the disk in order to start."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rebut.sandbox import python

_MAX_LINKS = 40


@dataclass(frozen=True)
class Program:
    argv: Sequence[str]
    stdin: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to the inherited environment."""
    state: Sequence[Path] = ()
    """Its own files and folders, which it may really write. A missing one with no suffix is made a folder."""
    readable: Sequence[Path] = ()
    """Paths that stay readable wherever they are."""
    blanked: Sequence[str] = ()
    """Globs of the project's files that it would run whatever it is told, and so must not be able to read."""


def installation(name: str, search_path: str) -> list[Path]:
    """Where a program and its interpreter are installed."""
    found = shutil.which(name, path=search_path)
    if found is None:
        return []
    programs = [found]
    with suppress(OSError), Path(found).open("rb") as file:
        if (line := file.readline(512)).startswith(b"#!"):
            words = os.fsdecode(line[2:]).replace("\0", " ").split()
            programs += filter(None, (shutil.which(word, path=search_path) for word in words))
    prefixes = list(
        dict.fromkeys(_prefix(step) for program in programs for step in link_chain(Path(program)))
    )
    environments = filter(python.is_environment, prefixes)
    return [*prefixes, *(source for prefix in environments for source in python.editable_sources(prefix))]


def on_search_path(search_path: str) -> list[Path]:
    """The installations whose programs are on a PATH."""
    folders = [
        step
        for entry in search_path.split(os.pathsep)
        if entry[:1] == "/"
        for step in link_chain(Path(entry))
    ]
    return [*folders, *(_prefix(folder / "any") for folder in folders if folder.name in ("bin", ".bin"))]


def link_chain(path: Path) -> Iterator[Path]:
    """Each place that is passed on the way to a path's real location: links, then the location itself."""
    path = path.absolute()
    for _ in range(_MAX_LINKS):
        # Unlike `Path.is_symlink`, this does not raise at a folder that is closed to us.
        link = next(filter(os.path.islink, (*reversed(path.parents), path)), None)
        if link is None:
            yield Path(os.path.normpath(path))
            return
        yield Path(os.path.normpath(link))
        path = link.parent / link.readlink() / path.relative_to(link)


def _prefix(program: Path) -> Path:
    if "node_modules" in program.parts:
        return Path(*program.parts[: program.parts.index("node_modules") + 1])
    if program.parent.name != "bin":
        return program
    above = program.parent.parent
    return above if os.access(above / "lib", os.F_OK) else program.parent
