"""The gate among a client's hooks: putting it there, and telling whether it will fire."""

import json
import os
import shlex
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import ClassVar

from rebut.agents.doctor import Check
from rebut.commands.sessions import HOOK_SECONDS
from rebut.errors import InputError
from rebut.git.repository import Repository
from rebut.ui.install.configs import Change, JsonConfig, Table, TomlConfig, path_from_env

_PROMPT_SECONDS = 60


class Hooks(ABC):
    """The user's hooks, or with `project` those of that folder."""

    kind: ClassVar[str]
    title: ClassVar[str]
    events: ClassVar[tuple[str, str]] = ("UserPromptSubmit", "Stop")
    ticks_per_second: ClassVar[int] = 1
    fallback: ClassVar[str] = ""
    """Ends the command."""
    trust_step: ClassVar[str] = ""

    def __init__(self, project: Path | None = None) -> None:
        self.project = project

    @property
    @abstractmethod
    def path(self) -> Path: ...

    @cached_property
    def file(self) -> JsonConfig:
        return JsonConfig(self.path)

    @abstractmethod
    def obstacles(self, root: Path) -> Iterator[str]:
        """What in the client's own settings keeps the gate from firing in this project."""

    def changes(self, command: list[str], *, undo: bool) -> list[Change]:
        if undo and not any(self._installed()):
            return []
        file, line = self.file, shlex.join([*command, "gate"])
        for event, seconds in zip(self.events, (_PROMPT_SECONDS, HOOK_SECONDS), strict=True):
            timeout = seconds * self.ticks_per_second
            groups = deepcopy(file.get(("hooks", event), list) or [])
            found = list(_gates(groups))
            if undo and not found:
                continue
            for group, index in reversed(found):
                hooks = groups[group]["hooks"]
                if not undo:
                    # In place, since Codex trusts a hook by its position. The user's flags and timeout stay.
                    flags = hooks[index]["command"].rpartition(" gate")[2]
                    hooks[index]["command"] = line + flags
                elif len(hooks) > 1:
                    del hooks[index]
                else:
                    del groups[group]
            if not found:
                hook = {"type": "command", "command": line + self.fallback, "timeout": timeout}
                groups.append({"hooks": [hook]})
            file.put(("hooks", event), groups or None)
        return file.changes(
            "remove the gate" if undo else f"add the gate, at {' and '.join(self.events)}\n{line}"
        )

    def check(self, root: Path) -> Check | None:
        """None where the gate is not set."""
        name = f"{self.title}, in {self.path}"
        try:
            if not (found := list(self._installed())):
                return None
            again = f"Run `rebut install {self.kind} --gate{' --project' if self.project else ''}`."
            if {event for event, _, _ in found} != {*self.events}:
                raise InputError(f"One of its two hooks is missing. {again}")
            for _, _, hook in found:
                if not shutil.which(program := shlex.split(hook["command"])[0]):
                    raise InputError(f"{program} is gone. {again}")
            if obstacle := next(self.obstacles(root), None):
                raise InputError(obstacle)
            Repository.at(root)
        except (InputError, OSError) as error:
            return Check(name, "broken", f"The gate will not review work here. {error}")
        return Check(name, "works", "The gate will fire here.")

    def _installed(self) -> Iterator[tuple[str, str, Table]]:
        """The event, the position and the definition of each of the gate's hooks."""
        if not (self.path.is_file() and b" gate" in self.path.read_bytes()):
            return
        for event in self.events:
            groups = self.file.get(("hooks", event), list) or []
            for group, index in _gates(groups):
                yield event, f"{group}:{index}", groups[group]["hooks"][index]


class ClaudeHooks(Hooks):
    kind = "claude"
    title = "Claude Code"

    @property
    def path(self) -> Path:
        # The command names a path of this machine, so it goes in the file that is not shared.
        if self.project:
            return self.project / ".claude/settings.local.json"
        return (path_from_env("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "settings.json"

    def obstacles(self, root: Path) -> Iterator[str]:
        files = (ClaudeHooks(root).path, root / ".claude/settings.json", ClaudeHooks().path)
        path, is_off = _first_setting(files, "disableAllHooks")
        if is_off:
            yield f"Remove disableAllHooks from {path}."


class CodexHooks(Hooks):
    kind = "codex"
    title = "Codex"
    trust_step = "Codex skips a hook until you trust it: type /hooks there, and approve both of rebut's."

    _LABELS: ClassVar = {"UserPromptSubmit": "user_prompt_submit", "Stop": "stop"}

    @property
    def path(self) -> Path:
        if self.project:
            return self.project / ".codex/hooks.json"
        moved = path_from_env("CODEX_HOME")
        return (moved.resolve() if moved else Path.home() / ".codex") / "hooks.json"

    def obstacles(self, root: Path) -> Iterator[str]:
        config = TomlConfig(CodexHooks().path.with_name("config.toml"))
        if config.get(("features", "hooks"), object) is False:
            yield f"Remove `hooks = false` from [features] in {config.path}."
        if self.project and config.get(("projects", str(root), "trust_level"), str) != "trusted":
            yield f"Start Codex here, and trust the folder. {self.trust_step}"
        for event, position, hook in self._installed():
            label = self._LABELS[event]
            state = config.get(("hooks", "state", f"{self.path}:{label}:{position}")) or {}
            # Codex's own fingerprint of a definition.
            identity = {"event_name": label, "hooks": [{"async": False, "timeout": 600} | hook]}
            text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
            is_trusted = state.get("trusted_hash") == f"sha256:{sha256(os.fsencode(text)).hexdigest()}"
            if not is_trusted or state.get("enabled") is False:
                yield self.trust_step


class GeminiHooks(Hooks):
    kind = "gemini"
    title = "Gemini CLI"
    events = ("BeforeAgent", "AfterAgent")
    ticks_per_second = 1000
    # Gemini takes the status of a command that is not found for a block, of every prompt.
    fallback = """ || echo '{"systemMessage": "rebut could not start, so this work is unchecked."}'"""
    trust_step = "Gemini CLI runs hooks only in a folder that you have trusted."

    @property
    def path(self) -> Path:
        return (self.project or path_from_env("GEMINI_CLI_HOME") or Path.home()) / ".gemini/settings.json"

    def obstacles(self, root: Path) -> Iterator[str]:
        user = GeminiHooks().path
        files = (GeminiHooks(root).path, user)
        path, is_on = _first_setting(files, "hooksConfig", "enabled")
        if is_on is False:
            yield f"Remove hooksConfig.enabled from {path}."
        path, disabled = _first_setting(files, "hooksConfig", "disabled")
        if isinstance(disabled, list) and any(
            hook.get("name", hook["command"]) in disabled for _, _, hook in self._installed()
        ):
            yield f"Remove the gate from hooksConfig.disabled in {path}."
        if (
            os.environ.get("GEMINI_CLI_TRUST_WORKSPACE") == "true"
            or _first_setting((user,), "security", "folderTrust", "enabled")[1] is False
        ):
            return
        rules = JsonConfig(
            path_from_env("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or user.with_name("trustedFolders.json")
        )
        nearest = next(filter(None, (rules.get((str(up),), str) for up in (root, *root.parents))), None)
        if nearest in (None, "DO_NOT_TRUST"):
            yield f"{self.trust_step} Start it here, and trust this one."


HOOKS: dict[str, type[Hooks]] = {hooks.kind: hooks for hooks in (ClaudeHooks, CodexHooks, GeminiHooks)}


def check_gates(root: Path) -> list[Check]:
    places = {one.path: one for kind in HOOKS.values() for one in (kind(root), kind())}
    return [check for one in places.values() if (check := one.check(root))]


def _first_setting(files: tuple[Path, ...], *keys: str) -> tuple[Path | None, object]:
    found = ((path, JsonConfig(path).get(keys, object)) for path in files)
    return next(((path, value) for path, value in found if value is not None), (None, None))


def _gates(groups: list[object]) -> Iterator[tuple[int, int]]:
    """Where the gate stands among an event's hooks: the group, and the place in it."""
    for number, group in enumerate(groups):
        hooks = group.get("hooks") if isinstance(group, dict) else None
        for index, hook in enumerate(hooks if isinstance(hooks, list) else ()):
            if isinstance(hook, dict) and _is_gate(str(hook.get("command"))):
                yield number, index


def _is_gate(command: str) -> bool:
    with suppress(ValueError):
        words = shlex.split(command)
        program, *between = words[: words.index("gate")]
        return between == ["-P", "-m", "rebut"] or (Path(program).name == "rebut" and not between)
    return False
