"""A debate as one file to share."""

from pathlib import Path

from rebut.commands.project import Project
from rebut.files import write_atomically
from rebut.web.card import Card
from rebut.web.html import document


def save_html(project: Project, id: str, path: str | Path) -> None:
    """The file holds the card as it stands, with its replay, and loads nothing."""
    frame = Card(project, id, visit=None).frame(seen=None)
    assert frame
    write_atomically(Path(path), document(frame, visit=None))
