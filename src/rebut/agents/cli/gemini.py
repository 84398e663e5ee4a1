"""Gemini CLI."""

from collections.abc import Sequence

from rebut.agents.cli.common.agent import AgentCli, Call, Event, Outcome, Place
from rebut.core.events import Usage
from rebut.sandbox import Program

_HOME = Place("", "GEMINI_CLI_HOME", ".gemini")
_ESCAPED = r"(Each at sign above has been given a backslash. Write `\@` as the at sign alone.)"


class Gemini(AgentCli):
    package = "@google/gemini-cli"
    login = "gemini"
    logins = (_HOME,)
    host_marks = ("GEMINI_CLI", "GEMINI_CLI_IN_SHELL")
    provider = "google"

    async def program(self, call: Call) -> Program:
        import tomlkit

        tools = ["read_file", "grep_search", "glob", "list_directory"]
        tools += ["run_shell_command"] if call.workspace.can_run else []
        tools += ["write_file", "replace"] if call.writes else []
        rules = [
            {"toolName": "*", "decision": "deny", "priority": 998},
            {"toolName": tools, "decision": "allow", "priority": 999, "allowRedirection": True},
        ]
        argv = [
            *("gemini", "--output-format=stream-json", "--skip-trust", *self._model_flag),
            *("--extensions=none", "--allowed-mcp-server-names=no-server-has-this-name"),
            f"--approval-mode={'yolo' if call.workspace.can_run else 'default'}",
            f"--policy={call.file('policy.toml', tomlkit.dumps({'rule': rules}))}",
            *([f"--resume={call.session.id}"] if call.session else []),
        ]
        # Untrusted while it reads settings, so that the project's hooks and commands never load. It reads
        # --skip-trust only after that, and without it would refuse to start.
        env = {
            "GEMINI_CLI_TRUST_WORKSPACE": "false",
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "GEMINI_SANDBOX": "false",
        }
        # It takes any `@word` for a file to attach, and rewrites the text around it.
        prompt = call.prompt.replace("@", r"\@") + (f"\n\n{_ESCAPED}" if "@" in call.prompt else "")
        return Program(argv, prompt, env, state=[_HOME.path])

    def outcome(self, events: Sequence[Event], call: Call) -> Outcome:
        outcome = Outcome()
        said = ""
        for event in events:
            match event:
                case {"type": "init", "session_id": session}:
                    outcome.session = session
                case {"type": "message", "role": "assistant", "content": text}:
                    said += text
                case {"type": "tool_use"}:
                    said = ""
                case {"type": "result", "status": "error"}:
                    outcome.fault = event["error"]["message"]
                case {"type": "result", "stats": stats}:
                    outcome.answer = said
                    # A small model that only routes the request comes first.
                    outcome.model = next(reversed(stats["models"]), None)
                    outcome.usage = Usage(
                        calls=1,
                        input_tokens=stats["input_tokens"],
                        cached_tokens=stats["cached"],
                        output_tokens=stats["total_tokens"] - stats["input_tokens"],
                    )
        return outcome


CLI = Gemini
