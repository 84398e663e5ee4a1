"""`rebut gate`, the hook that Claude Code, Codex and Gemini CLI call. All three speak the same JSON."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import click

from rebut.commands.sessions import HOOK_SECONDS, Session, Task
from rebut.errors import InputError, RebutError
from rebut.files import SEAT_MARK, find_root, lock
from rebut.git.repository import Repository
from rebut.text.quoting import one_line

PROMPT_EVENTS = ("UserPromptSubmit", "BeforeAgent")
STOP_EVENTS = ("Stop", "AfterAgent")


@click.command()
@click.option(
    "--wait",
    type=click.FloatRange(0),
    default=HOOK_SECONDS - 60,
    metavar="S",
    help="Wait so long for a review.",
)
def gate(wait: float) -> None:
    """The hook that `rebut install CLIENT --gate` sets up. It reads the client's JSON from standard input.

    Its exit status is always 0: to a client, another could mean that the agent must go on.
    """
    try:
        reply = {} if os.environ.get(SEAT_MARK) else _reply(_event(), wait)
    except Exception as error:
        from rebut.engine.crashes import crash_message

        why = str(error) if isinstance(error, RebutError | OSError) else crash_message(error)
        reply = {
            "systemMessage": f"rebut could not review this work, so it is unchecked. {one_line(why)[:600]}"
        }
    click.echo(json.dumps(reply))


def _event() -> dict[str, Any]:
    try:
        return dict(json.loads(sys.stdin.buffer.read()))
    except (ValueError, TypeError):
        raise InputError(
            "The gate was not given a hook's JSON. Set it up with `rebut install CLIENT --gate`."
        ) from None


def _reply(event: dict[str, Any], wait: float) -> dict[str, str]:
    name = event.get("hook_event_name")
    if event.get("agent_id") or name not in (*PROMPT_EVENTS, *STOP_EVENTS):
        return {}
    try:
        session = Session(
            Repository.at(find_root(near=Path(event.get("cwd") or "."))), str(event.get("session_id"))
        )
        if name in PROMPT_EVENTS:
            session.note_prompt(str(event.get("prompt") or ""), str(event.get("transcript_path") or ""))
    except RebutError:
        # The person hears of it once, at the stop.
        if name in STOP_EVENTS:
            raise
    if name in PROMPT_EVENTS:
        return {}
    if not (task := session.task()):
        raise RebutError("The prompt hook has not run in this session. See `rebut doctor`.")
    # The user's hook and the project's may both be set, and fire at once.
    with session.file.with_name(f".{session.file.name}.lock").open("a") as held:
        if not lock(held, wait=False):
            return {}
        said = str(event.get("last_assistant_message") or event.get("prompt_response") or "")
        return _at_stop(session, task, said, wait)


def _at_stop(session: Session, task: Task, said: str, wait: float) -> dict[str, str]:
    try:
        if (task.signature, task.settings, task.reviews) == (session.signature(), session.settings(), []):
            task.ended_at = time.time()
            return {}
        from rebut.commands.gate import at_stop
        from rebut.team import open_project

        with open_project(session.repository.root) as project:
            answer = at_stop(project, session, task, said, wait)
    except Exception:
        task.ended_at = time.time()
        raise
    finally:
        session.save(task)
    reply = {"decision": "block", "reason": answer.to_agent} if answer.to_agent else {}
    return reply | ({"systemMessage": answer.to_person} if answer.to_person else {})
