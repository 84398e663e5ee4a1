"""What a seat may touch."""

from enum import StrEnum


class Access(StrEnum):
    READ = "read"
    """Read the project."""
    RUN = "run"
    """Also run commands, in a throw-away view."""
    WRITE = "write"
    """Also change the user's files, apart from `.git`, `.rebut` and `.ratchet`."""
