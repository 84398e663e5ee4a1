"""Where Claude Code and Codex keep their servers and skills, and what each needs to be told."""

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

from rebut.agents.providers import PROVIDERS
from rebut.sandbox.environment import SEAT_MARK
from rebut.ui.install.changes import Change
from rebut.ui.install.configs import Config, JsonConfig, Table, TomlConfig


class Client(ABC):
    kind: ClassVar[str]
    title: ClassVar[str]
    servers: ClassVar[str]
    """The config's table of MCP servers."""

    folder: Path
    skills: Path
    config: Config

    @abstractmethod
    def settings(self) -> Table:
        """What the server's entry holds, beside the command."""

    def permissions(self, name: str, *, undo: bool) -> list[Change]:
        return []


class Claude(Client):
    kind = "claude"
    title = "Claude Code"
    servers = "mcpServers"

    # Or a debate would ask the user at every turn. Tools that spend money or edit files keep their prompt.
    _ALLOWED = ("moa_*", "join_duel", "wait_result", "list_debates", "read_debate")

    def __init__(self) -> None:
        moved = _moved_by("CLAUDE_CONFIG_DIR")
        self.folder = moved or Path.home() / ".claude"
        self.skills = self.folder / "skills"
        self.config = JsonConfig((moved or Path.home()) / ".claude.json")

    def settings(self) -> Table:
        return {"type": "stdio"}

    def permissions(self, name: str, *, undo: bool) -> list[Change]:
        file, keys = JsonConfig(self.folder / "settings.json"), ("permissions", "allow")
        ours, rules = [f"mcp__{name}__{tool}" for tool in self._ALLOWED], file.get(keys, list) or []
        if not undo:
            file.put(keys, rules + [rule for rule in ours if rule not in rules])
        elif (others := [rule for rule in rules if rule not in ours]) != rules:
            file.put(keys, others or None)
        return file.changes(f"{'stop allowing' if undo else 'allow'} {', '.join(ours)}")


class Codex(Client):
    kind = "codex"
    title = "Codex"
    servers = "mcp_servers"

    _PASSED_ON = (
        *(SEAT_MARK, "REBUT_CACHE_DIR", "MOAMCP_LOGS_DIR", "CODEX_HOME", "CODEX_API_KEY", "HF_HOME"),
        *("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"),
        *("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"),
        *("HTTPS_PROXY", "NO_PROXY", "https_proxy", "no_proxy", "SSL_CERT_FILE"),
    )

    def __init__(self) -> None:
        self.folder = _moved_by("CODEX_HOME") or Path.home() / ".codex"
        self.skills = Path.home() / ".agents" / "skills"
        self.config = TomlConfig(self.folder / "config.toml")

    def settings(self) -> Table:
        own = self.config.get(("model_providers",)) or {}
        names = [
            *self._PASSED_ON,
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
            # These edit files, outside of whatever sandbox Codex is in.
            "tools": {
                name: {"approval_mode": "prompt"} for name in ("start_pair", "start_fix", "revise_document")
            },
        }


CLIENTS: dict[str, type[Client]] = {client.kind: client for client in (Claude, Codex)}


def _moved_by(variable: str) -> Path | None:
    return Path(value).expanduser().absolute() if (value := os.environ.get(variable)) else None
