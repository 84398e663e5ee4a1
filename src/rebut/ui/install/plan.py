"""What a coding agent needs to be told. All changes are checked before the first is made."""

import re
import shlex
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, ClassVar

from rebut.agents.providers import PROVIDERS
from rebut.errors import InputError
from rebut.files import SEAT_MARK
from rebut.text.decoding import decode
from rebut.text.templates import render
from rebut.ui.install.configs import Change, Config, JsonConfig, Table, TomlConfig, path_from_env
from rebut.ui.install.hooks import HOOKS, Hooks

SKILLS = ("verify", "duel", "pair", "orchestrate")

_RETIRED_SKILLS = ("join", "debates")
_CHECKSUM = "\n\n<!-- From `rebut install`, which replaces this file unless you have edited it: {} -->\n"
_CHECKSUMMED = re.compile(r"(.*)\n\n<!-- From `rebut install`[^\n]*: (\w+) -->\s*", re.DOTALL)
_READABLE = 0o644


class Client(ABC):
    kind: ClassVar[str]
    servers: ClassVar[str]
    """The config's table of MCP servers."""

    folder: Path
    skills: Path
    config: Config

    @abstractmethod
    def settings(self) -> Table:
        """What the server's entry holds, beside the command."""

    def permissions(self, hooks: Hooks, name: str, *, undo: bool) -> list[Change]:
        return []


class Claude(Client):
    kind = "claude"
    servers = "mcpServers"

    # Allowed so that a debate does not prompt at every turn. Tools that spend money or edit files still do.
    _ALLOWED = ("moa_*", "status", "join_duel", "wait_result", "list_debates", "read_debate")

    def __init__(self) -> None:
        moved = path_from_env("CLAUDE_CONFIG_DIR")
        self.folder = moved or Path.home() / ".claude"
        self.skills = self.folder / "skills"
        self.config = JsonConfig((moved or Path.home()) / ".claude.json")

    def settings(self) -> Table:
        return {"type": "stdio"}

    def permissions(self, hooks: Hooks, name: str, *, undo: bool) -> list[Change]:
        file, keys = hooks.file, ("permissions", "allow")
        ours, rules = [f"mcp__{name}__{tool}" for tool in self._ALLOWED], file.get(keys, list) or []
        if not undo:
            file.put(keys, rules + [rule for rule in ours if rule not in rules])
        elif (others := [rule for rule in rules if rule not in ours]) != rules:
            file.put(keys, others or None)
        return file.changes(f"{'stop allowing' if undo else 'allow'} {', '.join(ours)}")


class Codex(Client):
    kind = "codex"
    servers = "mcp_servers"

    _FORWARDED_VARIABLES = (
        *(SEAT_MARK, "REBUT_CACHE_DIR", "MOAMCP_LOGS_DIR", "CODEX_HOME", "CODEX_API_KEY", "HF_HOME"),
        *("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"),
        *("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"),
        *("HTTPS_PROXY", "NO_PROXY", "https_proxy", "no_proxy", "SSL_CERT_FILE"),
    )
    # These spend money or edit files, outside of whatever sandbox Codex is in.
    _ASKED = (
        *("start_verify", "start_fix", "dispute_finding", "start_duel", "start_pair"),
        *("continue_debate", "revise_document"),
    )

    def __init__(self) -> None:
        self.folder = path_from_env("CODEX_HOME") or Path.home() / ".codex"
        self.skills = Path.home() / ".agents" / "skills"
        self.config = TomlConfig(self.folder / "config.toml")

    def settings(self) -> Table:
        own = self.config.get(("model_providers",)) or {}
        names = [
            *self._FORWARDED_VARIABLES,
            *(name for known in PROVIDERS.values() for name in (*known.key_env, known.address_env)),
            *(self.config.get(("model_providers", provider, "env_key"), str) for provider in own),
        ]
        return {
            # Without it, the model's first turn can begin before the tools are there.
            "required": True,
            "startup_timeout_sec": 60,
            "default_tools_approval_mode": "approve",
            # Codex starts a server with next to no environment, and a debate's agents need their keys.
            "env_vars": list(dict.fromkeys(filter(None, names))),
            "tools": {name: {"approval_mode": "prompt"} for name in self._ASKED},
        }


CLIENTS: dict[str, type[Client]] = {client.kind: client for client in (Claude, Codex)}


def _skill_changes(client: Client, name: str, command: str, *, undo: bool) -> tuple[list[Change], list[Path]]:
    """The changes, and the skills that the user has edited. Each skill ends in a checksum, which tells."""
    changes, kept = [], []
    for skill in (*SKILLS, *_RETIRED_SKILLS):
        path = client.skills / f"{name}-{skill}" / "SKILL.md"
        found = decode(path.read_bytes()) or "" if path.exists() else None
        wanted = None
        if skill in SKILLS and not undo:
            body = render(f"install/{skill}.md", name=name, client=client.kind, rebut=command)
            wanted = body + _CHECKSUM.format(_digest(body))
        if found is not None and not _is_unedited(found):
            kept.append(path)
        elif found != wanted:
            verb = "remove" if not wanted else "update" if found else "add"
            changes.append(Change(path, wanted, f"{verb} the skill", _READABLE))
    return changes, kept


def _is_unedited(text: str) -> bool:
    match = _CHECKSUMMED.fullmatch(text)
    return bool(match and _digest(match[1]) == match[2])


def _digest(body: str) -> str:
    return sha256(body.encode(errors="replace")).hexdigest()[:12]


@dataclass(frozen=True)
class Plan:
    client: Hooks
    name: str
    gate: bool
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


def plan(
    kind: str, name: str = "rebut", *, gate: bool = False, project: Path | None = None, undo: bool = False
) -> Plan:
    """The gate alone, or the server and the skills. Undoing those takes the user's gate out too."""
    # The name begins those of the tools and of the skills, which limit its letters and its length.
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name) or len(name) > 32:
        raise InputError(
            f"{name[:100]!r} cannot name the server. Use up to 32 of a-z, 0-9 and single hyphens."
        )
    hooks, command = HOOKS[kind](project), _command()
    if gate or project or kind not in CLIENTS:
        if not (gate or undo):
            raise InputError(
                f"Only the gate is set up for {'one project' if project else hooks.title}. Add --gate."
            )
        return Plan(hooks, name, True, undo, hooks.changes(command, undo=undo), [])
    client = CLIENTS[kind]()
    server = _unregister(client, name) if undo else _register(client, name, command)
    skills, kept = _skill_changes(client, name, shlex.join(command), undo=undo)
    # Claude Code keeps both in one file, so the second change holds the first.
    settings = client.permissions(hooks, name, undo=undo)
    settings += hooks.changes(command, undo=True) if undo and name == "rebut" else []
    return Plan(hooks, name, False, undo, [*server, *settings, *skills], kept)


def _register(client: Client, name: str, command: list[str]) -> list[Change]:
    config, keys = client.config, (client.servers, name)
    entry, saved = config.get(keys) or {}, []
    if entry and not _is_rebut(entry):
        backup = _backup(client, name)
        backup.put(keys, entry)
        entry, saved = {}, backup.changes(f"keep the server that was named {name}, for --undo to put back")
    launch = {"command": command[0], "args": [*command[1:], "mcp"]}
    # What the user has added to rebut's entry stays: settings, and flags such as -C.
    flags = entry["args"][entry["args"].index("mcp") + 1 :] if entry else []
    settings: Table = launch | client.settings()
    if "tools" in settings and entry:
        entry = entry | {"tools": settings["tools"] | (config.get((*keys, "tools")) or {})}
    config.put(keys, settings | entry | launch | {"args": [*launch["args"], *flags]})
    return [*saved, *config.changes(f"register the server\n{config.shown(keys, settings)}")]


def _unregister(client: Client, name: str) -> list[Change]:
    config, keys = client.config, (client.servers, name)
    if not _is_rebut(config.get(keys) or {}):
        return []
    backup = _backup(client, name)
    config.put(keys, before := backup.get(keys))
    backup.put(keys, None)
    what = f"put back the server that was named {name}" if before else f"remove the server {name}"
    return [*config.changes(what), *backup.changes("remove this copy of it")]


def _backup(client: Client, name: str) -> Config:
    return type(client.config)(client.folder / f"{name}-before-rebut{client.config.path.suffix}")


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
