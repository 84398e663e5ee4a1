"""Team mode: one Postgres, a server, any number of workers, and the client that commands go through."""

from collections.abc import Sequence
from pathlib import Path

from rebut.commands.project import Project
from rebut.commands.requests import Root


def open_project(root: Root = None, *, near: Path | None = None, allow: Sequence[str] = ()) -> Project:
    return Project(root, near=near, allow=allow)
