"""Every change is worked out, and checked, before the first is made."""

import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rebut.errors import InputError
from rebut.text.templates import render
from rebut.ui.install.changes import Change
from rebut.ui.install.clients import CLIENTS, Client
from rebut.ui.install.configs import Table
from rebut.ui.install.skills import skill_changes


@dataclass(frozen=True)
class Plan:
    client: Client
    name: str
    undo: bool
    changes: list[Change]
    kept: list[Path]
    """Skills that the user has edited."""

    def apply(self) -> None:
        for change in self.changes:
            change.check()
        for change in self.changes:
            change.apply()

    def preview(self) -> str:
        return render("install/preview.txt", plan=self)

    def ending(self, *, applied: bool) -> str:
        return render("install/ending.txt", plan=self, applied=applied)

    def to_json(self) -> dict[str, Any]:
        changes = [{"path": str(change.path), "change": change.what} for change in self.changes]
        return {
            "client": self.client.kind,
            "name": self.name,
            "changes": changes,
            "kept": [*map(str, self.kept)],
        }


def plan(kind: str, name: str = "rebut", *, undo: bool = False) -> Plan:
    # The name begins those of the tools and of the skills, which limit its letters and its length.
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name) or len(name) > 32:
        raise InputError(
            f"{name[:100]!r} cannot name the server. Use up to 32 of a-z, 0-9 and single hyphens."
        )
    client, command = CLIENTS[kind](), _command()
    server = _unregister(client, name) if undo else _register(client, name, command)
    skills, kept = skill_changes(client, name, shlex.join(command), undo=undo)
    return Plan(client, name, undo, [*server, *client.permissions(name, undo=undo), *skills], kept)


def _register(client: Client, name: str, command: list[str]) -> list[Change]:
    config, keys, aside = client.config, (client.servers, name), _aside(client, name)
    entry, saved = config.get(keys) or {}, []
    if entry and not _is_rebut(entry):
        spare = type(config)(aside)
        spare.put(keys, entry)
        entry, saved = {}, spare.changes(f"keep the server that was named {name}, for --undo to put back")
    launch = {"command": command[0], "args": [*command[1:], "mcp"]}
    # What the user has added to rebut's entry stays: settings, and flags such as -C.
    flags = entry["args"][entry["args"].index("mcp") + 1 :] if entry else []
    settings = launch | client.settings()
    config.put(keys, settings | entry | launch | {"args": [*launch["args"], *flags]})
    return [*saved, *config.changes(f"register the server\n{config.shown(keys, settings)}")]


def _unregister(client: Client, name: str) -> list[Change]:
    config, keys = client.config, (client.servers, name)
    if not _is_rebut(config.get(keys) or {}):
        return []
    spare = type(config)(_aside(client, name))
    config.put(keys, before := spare.get(keys))
    spare.put(keys, None)
    what = f"put back the server that was named {name}" if before else f"remove the server {name}"
    return [*config.changes(what), *spare.changes("remove this copy of it")]


def _aside(client: Client, name: str) -> Path:
    return client.folder / f"{name}-before-rebut{client.config.path.suffix}"


def _is_rebut(entry: Table) -> bool:
    args = entry.get("args")
    if not isinstance(args, list) or "mcp" not in args:
        return False
    return any(Path(str(word)).name == "rebut" for word in (entry.get("command"), *args[: args.index("mcp")]))


def _command() -> list[str]:
    """In full, since an agent that is started from a desktop has another PATH."""
    script = Path(sys.executable).with_name("rebut")
    # -P: a project's own files must never be imported in place of rebut's.
    return [str(script)] if script.exists() else [sys.executable, "-P", "-m", "rebut"]
