"""Where a project's page is, whether or not anything serves it just now."""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

HOST = "127.0.0.1"
PORTS = range(20_000, 30_000)
"""Below those that the system hands out for outgoing connections."""


def card_url(root: str | Path, id: str | None = None) -> str:
    """The page of one debate; with no id, that of the list."""
    return url_at(port_of(root), id)


def url_at(port: int, id: str | None) -> str:
    return f"http://{HOST}:{port}/" + (f"?task_id={quote(id, safe='')}" if id else "")


def port_of(root: str | Path) -> int:
    """The port on which the project was last served; before that, one that follows from its path."""
    with suppress(OSError, ValueError):
        if (kept := int(port_file(root).read_text())) in PORTS:
            return kept
    return PORTS[int(_digest(root), 16) % len(PORTS)]


def port_file(root: str | Path) -> Path:
    """Outside the project: an agent starts `rebut mcp` in every folder, and must leave no trace there."""
    from platformdirs import user_state_path

    return user_state_path("rebut") / "ports" / _digest(root)


def _digest(root: str | Path) -> str:
    return sha256(os.fsencode(Path(root).resolve())).hexdigest()[:24]
