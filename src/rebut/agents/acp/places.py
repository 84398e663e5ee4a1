"""Where the well-known ACP agents keep their logins, and which of a project's files they would run."""

from collections.abc import Sequence
from pathlib import PurePath

from rebut.agents import cli
from rebut.agents.programs import Place

# By name and not by a rule such as `~/.PROGRAM`, which would open `~/.ssh` to `acp:ssh HOST AGENT`.
LOGINS: dict[str, Sequence[Place]] = {
    "copilot": (Place(".copilot", "COPILOT_HOME"),),
    "cursor-agent": (Place(".cursor"), Place(".config", "XDG_CONFIG_HOME", "cursor")),
    "goose": (
        Place(".config", "XDG_CONFIG_HOME", "goose"),
        Place(".local/share", "XDG_DATA_HOME", "goose"),
        Place(".local/state", "XDG_STATE_HOME", "goose"),
    ),
    "kimi": (Place(".kimi", "KIMI_SHARE_DIR"),),
    "qwen": (Place(".qwen", "QWEN_HOME"),),
}
_SETTINGS = ("*.json", "*.jsonc", "*.toml", "*.yaml", "*.yml", "plugin*/**/*.*", "tool*/*.[jt]s")


def login_of(program: str) -> Sequence[Place]:
    name = PurePath(program).name
    return cli.named(name).logins if name in cli.NAMES else LOGINS.get(name, ())


def project_settings(program: str) -> list[str]:
    """Globs of the files that can name hooks, plugins and MCP servers, which the protocol cannot turn off.

    Those of every known agent, since agents read each other's, and a wrapper can have any name.
    """
    own = PurePath(program).stem.partition("-")[0]
    names = {name.partition("-")[0] for name in (*LOGINS, *cli.NAMES)} | ({own} if own.isalnum() else set())
    inside = [f".{name}/{glob}" for name in sorted(names) for glob in _SETTINGS]
    return [*inside, ".mcp.json", "opencode.json*", ".github/hooks/*.json", ".github/mcp.json"]
