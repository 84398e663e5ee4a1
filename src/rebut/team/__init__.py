"""Team mode: one Postgres, a server, any number of workers, and the client that commands go through."""

import os
from collections.abc import Sequence
from pathlib import Path

from rebut.commands.project import Project
from rebut.commands.requests import Root
from rebut.files import find_root


def open_project(root: Root = None, *, near: Path | None = None, allow: Sequence[str] = ()) -> Project:
    """The project, as a client of the team's server if REBUT_SERVER names one."""
    if not os.environ.get("REBUT_SERVER", "").strip():
        return Project(root, near=near, allow=allow)
    from rebut.team.client import ClientProject

    return ClientProject(find_root(root, near), allow)
