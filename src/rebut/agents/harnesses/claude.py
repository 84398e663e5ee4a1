"""Claude Code."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rebut.agents.harnesses.harness import Call, Event, Harness, Outcome, folder_in
from rebut.agents.harnesses.schemas import portable
from rebut.core.events import Usage
from rebut.sandbox import Program

# --restricted ignores every settings file, and some logins live in the user's.
_LOGIN_SETTINGS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "env", "model")
_CLOUD_LOGINS = {"CLAUDE_CODE_USE_BEDROCK": ".aws", "CLAUDE_CODE_USE_VERTEX": ".config/gcloud"}
_KEYS = "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN CLAUDE_CODE_OAUTH_TOKEN OPENAI_API_KEY GEMINI_API_KEY"


class Claude(Harness):
    harness = "claude"
    package = "@anthropic-ai/claude-code"
    login = "claude auth login"

    async def program(self, call: Call) -> Program:
        shell = ["Bash"] if call.workspace.can_run else []
        changing = [*shell, *(["Edit", "Write"] if call.writes else [])]
        home = folder_in("CLAUDE_CONFIG_DIR", ".claude")
        settings = _login_settings(home / "settings.json")
        argv = [
            *("claude", "--print", "--output-format=stream-json", "--verbose", *self._model_flag),
            *("--restricted", "--strict-mcp-config", "--disable-slash-commands"),
            f"--settings={call.file('settings.json', json.dumps(settings))}",
            "--permission-mode=dontAsk",
            f"--tools={','.join(['Read', 'Grep', 'Glob', *changing])}",
            *([f"--allowedTools={','.join(changing)}"] if changing else []),
            f"--json-schema={json.dumps(portable(call.schema))}",
            *([f"--resume={call.session.id}"] if call.session else []),
        ]
        env = {
            # An `@name` in the subject is not a file to attach, and a memory would pass between blind seats.
            "CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
            # What is under review does not get to instruct its reviewer.
            "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "" if call.writes else "1",
            # By default it tries even a refused key for minutes.
            "CLAUDE_CODE_MAX_RETRIES": os.environ.get("CLAUDE_CODE_MAX_RETRIES", "4"),
            "CLAUDE_ENV_FILE": call.file("env.sh", f"unset {_KEYS}\n"),
            "DISABLE_AUTOUPDATER": "1",
        }
        chosen = {*os.environ, *settings.get("env", ())}
        clouds = [Path.home() / folder for variable, folder in _CLOUD_LOGINS.items() if variable in chosen]
        return Program(argv, call.prompt, env, state=[home, Path.home() / ".claude.json", *clouds])

    def outcome(self, events: Sequence[Event], call: Call) -> Outcome:
        outcome = Outcome()
        messages = set()
        for event in events:
            match event:
                case {"type": "system", "subtype": "init"}:
                    outcome.session = event["session_id"]
                case {"type": "assistant", "message": message}:
                    messages.add(message["id"])
                    outcome.model = message["model"]
                case {"type": "result", "is_error": True}:
                    said = event.get("result") or " ".join(event.get("errors", ())) or event["subtype"]
                    status = event.get("api_error_status")
                    outcome.fault = f"status {status}: {said}" if status else said
                case {"type": "result", "usage": used}:
                    outcome.answer = event.get("structured_output") or event.get("result", "")
                    cached, total = used.get("cache_read_input_tokens", 0), event["total_cost_usd"]
                    before = call.spent.cost or 0
                    outcome.usage = Usage(
                        calls=len(messages),
                        input_tokens=used["input_tokens"]
                        + cached
                        + used.get("cache_creation_input_tokens", 0),
                        cached_tokens=cached,
                        output_tokens=used["output_tokens"],
                        cost=total - before if total >= before else total,
                    )
        return outcome


def _login_settings(file: Path) -> dict[str, Any]:
    try:
        settings = json.loads(file.read_bytes())
        return {name: settings[name] for name in _LOGIN_SETTINGS if settings.get(name)}
    except (OSError, ValueError, AttributeError):
        return {}


build = Claude
