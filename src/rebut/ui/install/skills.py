"""The skills. Each ends in a digest of itself, so one that the user has edited is known, and left alone."""

import re
from hashlib import sha256
from pathlib import Path

from rebut.text.decoding import decode
from rebut.text.templates import render
from rebut.ui.install.changes import Change
from rebut.ui.install.clients import Client

SKILLS = ("duel", "join", "verify", "orchestrate", "pair", "debates")

_SEAL = "\n\n<!-- From `rebut install`, which replaces this file unless you have edited it: {} -->\n"
_SEALED = re.compile(r"(.*)\n\n<!-- From `rebut install`[^\n]*: (\w+) -->\s*", re.DOTALL)
_READABLE = 0o644


def skill_changes(client: Client, name: str, command: str, *, undo: bool) -> tuple[list[Change], list[Path]]:
    """The changes, and the files that are the user's own."""
    changes, kept = [], []
    for skill in SKILLS:
        path = client.skills / f"{name}-{skill}" / "SKILL.md"
        found = decode(path.read_bytes()) or "" if path.exists() else None
        body = render(f"install/{skill}.md", name=name, client=client.kind, rebut=command)
        wanted = None if undo else body + _SEAL.format(_digest(body))
        if found is not None and not _is_untouched(found):
            kept.append(path)
        elif found != wanted:
            verb = "remove" if undo else "update" if found else "add"
            changes.append(Change(path, wanted, f"{verb} the skill", _READABLE))
    return changes, kept


def _is_untouched(text: str) -> bool:
    sealed = _SEALED.fullmatch(text)
    return bool(sealed and _digest(sealed[1]) == sealed[2])


def _digest(body: str) -> str:
    return sha256(body.encode(errors="replace")).hexdigest()[:12]
