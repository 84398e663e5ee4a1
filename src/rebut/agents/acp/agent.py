"""One turn of an ACP agent: start it in the sandbox, open or resume its session, and send the brief."""

import asyncio
import logging
import shlex
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import cast

import acp
from acp import schema
from acp.client.connection import ClientSideConnection
from pydantic import ValidationError

from rebut.agents import cli, cmd
from rebut.agents.acp import places
from rebut.agents.acp.client import Client, usage_of
from rebut.agents.base import Binding
from rebut.agents.programs import Outcome, ProgramAgent, Session, last_words
from rebut.core.brief import Brief
from rebut.core.events import Usage
from rebut.errors import AgentError
from rebut.sandbox import Program, Workspace
from rebut.text.templates import render

GREETING_SECONDS = 60

_MOST_REMINDERS = 3
_CUT_OFF = {"max_tokens": "its reply was cut off", "max_turn_requests": "it ran out of steps"}

# The library logs a traceback for each message that it does not know, and agents add their own.
logging.getLogger("acp").addHandler(logging.NullHandler())

Opened = schema.NewSessionResponse | schema.ResumeSessionResponse | schema.LoadSessionResponse


class AcpAgent(ProgramAgent):
    def __init__(self, binding: Binding) -> None:
        argv = shlex.split(binding.argument)
        super().__init__(Path(argv[0]).name, binding)
        self._program = Program(
            argv,
            env=cli.unmarked(),
            state=[*binding.login, *(place.path for place in places.login_of(argv[0]))],
            readable=cmd.named_files(argv),
            blanked=places.project_settings(argv[0]),
        )

    def login_advice(self, cause: str) -> str:
        return f"Start `{self.name}` by itself, and log in."

    async def call(self, brief: Brief, seen: int, session: Session | None, workspace: Workspace) -> Outcome:
        client, outcome = Client(workspace), Outcome()
        reported = None
        async with workspace.connect(self._program) as link:
            agent = acp.connect_to_agent(cast(acp.Client, client), link.stdin, link.stdout)
            try:
                id = await self._open(agent, str(link.cwd), session, outcome)
                client.begin()
                reported = await self._prompt(agent, id, brief.prompt_after(seen), client, outcome)
            except acp.RequestError as error:
                outcome.fault = _words(error)
            except ConnectionError:
                outcome.fault = last_words(await link.stderr()) or "it ended without an answer"
            except ValidationError:
                raise self._not_acp("Its reply has an unknown shape") from None
            finally:
                with suppress(ConnectionError):
                    await agent.close()
        outcome.usage = _usage(client, reported, session.usage if session else Usage())
        if outcome.fault and not self._program.state and "read-only" in outcome.fault.lower():
            outcome.fault += "; give its slot the folders that it writes as `login`"
        return outcome

    async def _open(
        self, agent: ClientSideConnection, cwd: str, session: Session | None, outcome: Outcome
    ) -> str:
        """Gives the session's id, and notes in `outcome` its model and whether it can be resumed."""
        rebut = schema.Implementation(name="rebut", version=version("rebut"))
        try:
            async with asyncio.timeout(GREETING_SECONDS):
                greeting = await agent.initialize(acp.PROTOCOL_VERSION, client_info=rebut)
        except TimeoutError:
            raise self._not_acp(f"It was silent for {GREETING_SECONDS} s") from None
        if greeting.protocol_version != acp.PROTOCOL_VERSION:
            raise self._not_acp(f"It offers version {greeting.protocol_version}")
        can = greeting.agent_capabilities or schema.AgentCapabilities()
        resumes = bool(can.session_capabilities and can.session_capabilities.resume is not None)
        opened: Opened
        if session is None:
            opened = await agent.new_session(cwd=cwd, mcp_servers=[])
            id = opened.session_id
        else:
            id = session.id
            reopen = agent.resume_session if resumes else agent.load_session
            opened = await reopen(session_id=id, cwd=cwd, mcp_servers=[])
        outcome.session = id if resumes or can.load_session else None
        await self._configure(agent, id, opened)
        if model := _option(opened, "model"):
            outcome.model = _choices(model).get(model.current_value, model.current_value)
        return id

    async def _configure(self, agent: ClientSideConnection, id: str, opened: Opened) -> None:
        # In its other modes an agent may use tools without asking.
        modes = opened.modes
        if modes and "default" in {mode.id for mode in modes.available_modes} - {modes.current_mode_id}:
            await agent.set_session_mode(session_id=id, mode_id="default")
        if not self._effort:
            return
        option = _option(opened, "thought_level")
        if not option or self._effort not in _choices(option):
            offer = f"takes only {', '.join(_choices(option))}" if option else "has no such setting"
            raise AgentError(
                f"The slot sets reasoning_effort = {self._effort!r}, but {self.name} {offer} for its model. "
                "Change or remove that line."
            )
        await agent.set_config_option(config_id=option.id, session_id=id, value=self._effort)

    async def _prompt(
        self, agent: ClientSideConnection, id: str, text: str, client: Client, outcome: Outcome
    ) -> schema.Usage | None:
        for _ in range(1 + _MOST_REMINDERS):
            client.refused_a_tool = False
            response = await agent.prompt(
                session_id=id, prompt=[schema.TextContentBlock(type="text", text=text)]
            )
            # Some agents take a refused tool for the user's wish to stop.
            if client.said.strip() or not client.refused_a_tool:
                break
            text = render("agents/acp/refused.md")
        if response.stop_reason == "refusal":
            raise AgentError(f"{self.name} declined to answer. Choose another --agent for this subject.")
        if response.stop_reason == "end_turn" and client.said.strip():
            outcome.answer = client.said
        else:
            outcome.fault = _CUT_OFF.get(response.stop_reason, "it gave no answer")
        return response.usage

    def _not_acp(self, cause: str) -> AgentError:
        return AgentError(
            f"{self.name} does not speak version {acp.PROTOCOL_VERSION} of the Agent Client Protocol. "
            f"{cause}. Add the flag that turns that on, such as --acp, or update it."
        )


def _option(opened: Opened, category: str) -> schema.SessionConfigOptionSelect | None:
    selects = (
        each for each in opened.config_options or () if isinstance(each, schema.SessionConfigOptionSelect)
    )
    return next((option for option in selects if option.category == category), None)


def _choices(option: schema.SessionConfigOptionSelect) -> dict[str, str]:
    """The name of each value."""
    return {each.value: each.name for group in option.options for each in getattr(group, "options", [group])}


def _usage(client: Client, reported: schema.Usage | None, before: Usage) -> Usage:
    """The protocol's own figures are the totals of the session."""
    usage = client.requests if client.requests.calls else Usage(calls=1)
    if reported and not usage.tokens:
        total = usage_of(reported)
        # An agent that is started again may count from zero.
        earlier = before if total.input_tokens > before.input_tokens else Usage()
        usage = Usage(
            calls=1,
            input_tokens=total.input_tokens - earlier.input_tokens,
            cached_tokens=max(0, total.cached_tokens - earlier.cached_tokens),
            output_tokens=max(0, total.output_tokens - earlier.output_tokens),
        )
    if (cost := client.total_cost) is None:
        return usage
    paid = before.cost or 0
    return usage.model_copy(update={"cost": cost - paid if cost > paid else cost})


def _words(error: acp.RequestError) -> str:
    data = error.data
    details = data.get("details") or data.get("message") if isinstance(data, dict) else data
    return f"{error}: {details}" if details else str(error)
