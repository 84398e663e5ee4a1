"""What all agent CLIs share: one process for each turn, the brief on stdin, and JSON lines on stdout."""

import json
import os
import re
import shutil
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from rebut.agents.base import Agent, Binding, Reply
from rebut.agents.cli import unmarked
from rebut.agents.conversation import parts_seen
from rebut.agents.redaction import redacted
from rebut.core.access import Access
from rebut.core.answers import Answer
from rebut.core.brief import Brief
from rebut.core.events import UNKNOWN_MODEL, Usage
from rebut.errors import AgentError, InputError
from rebut.sandbox import Completed, Program, Workspace

Event = Mapping[str, Any]

_NO_LOGIN = re.compile(
    r"\b40[13]\b|unauthori[sz]ed|not logged in|/login|auth method|authenticat|api[ _-]?key", re.IGNORECASE
)
_REFUSED = re.compile(r"\b(status|error:?) 40[024]\b|invalid_request_error", re.IGNORECASE)
_NOISE = re.compile(r"\x1b\[[0-9;]*m|^(warning:|\s+at ).*", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Place:
    """`~/folder/inside`, or `$moved_by/inside` where that variable is set."""

    folder: str
    moved_by: str = ""
    inside: str = ""

    @property
    def usual(self) -> Path:
        return Path.home() / self.folder / self.inside

    @property
    def path(self) -> Path:
        moved = os.environ.get(self.moved_by)
        return Path(moved, self.inside) if moved else self.usual


@dataclass(frozen=True)
class Session:
    """A conversation that the CLI keeps."""

    id: str
    brief: Brief
    """The last brief that it answered."""
    usage: Usage
    """What it has used so far. Some CLIs report totals, from which this is subtracted."""


@dataclass(frozen=True)
class Call:
    prompt: str
    schema: Mapping[str, Any]
    workspace: Workspace
    session: Session | None
    folder: Path
    """Private, readable by the program, and gone after the call."""
    stack: AsyncExitStack
    """Closed after the call."""

    @property
    def writes(self) -> bool:
        return self.workspace.access is Access.WRITE

    @property
    def spent(self) -> Usage:
        return self.session.usage if self.session else Usage()

    def file(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text, encoding="utf-8")
        return str(self.folder / name)


@dataclass
class Outcome:
    """What a CLI's events say."""

    session: str | None = None
    answer: Answer = ""
    usage: Usage = field(default_factory=Usage)
    model: str | None = None
    fault: str = ""


class AgentCli(Agent):
    package: ClassVar[str]
    """On npm."""
    login: ClassVar[str]
    """The command that logs the user in."""
    logins: ClassVar[Sequence[Place]]
    """The folders and files that hold its login."""
    host_marks: ClassVar[tuple[str, ...]]
    """The variables that it sets for the commands that it runs. It always sets the first."""
    provider: ClassVar[str] = ""
    """The provider of its models, if it has only one."""
    room = 100_000

    def __init__(self, binding: Binding) -> None:
        self.name = self.harness = binding.kind
        if not shutil.which(self.name):
            raise InputError(
                f"{self.name} is not on the PATH. Install it with `npm install -g {self.package}`, "
                "or choose another --agent."
            )
        self.model = binding.argument or UNKNOWN_MODEL
        self.room = binding.context // 2 if binding.context else self.room
        self._model_flag = [f"--model={binding.argument}"] if binding.argument else []
        self._session: Session | None = None

    @abstractmethod
    async def program(self, call: Call) -> Program:
        """The CLI with the seat's tools and no others, and with no hook, plugin or MCP server."""

    @abstractmethod
    def outcome(self, events: Sequence[Event], call: Call) -> Outcome: ...

    async def speak(self, brief: Brief, workspace: Workspace) -> Reply:
        # A call that fails or is cancelled leaves the conversation in an unknown state.
        session, self._session = self._session, None
        if session and (seen := parts_seen(session.brief, brief)):
            outcome = await self._call(brief, seen, session, workspace)
            if not outcome.fault:
                return self._reply(outcome, brief, session.usage)
            if outcome.session and (error := self._error(outcome.fault)).retry:
                raise error
        outcome = await self._call(brief, 0, None, workspace)
        if outcome.fault:
            raise self._error(outcome.fault)
        return self._reply(outcome, brief, Usage())

    async def _call(self, brief: Brief, seen: int, session: Session | None, workspace: Workspace) -> Outcome:
        async with AsyncExitStack() as stack:
            folder = stack.enter_context(workspace.private_folder())
            call = Call(brief.prompt_after(seen), brief.schema, workspace, session, folder, stack)
            program = await self.program(call)
            done = await workspace.launch(
                replace(program, env={**unmarked(), **program.env}, readable=[*program.readable, folder])
            )
        try:
            outcome = self.outcome(list(_events(done.stdout)), call)
        except (LookupError, TypeError, ValueError, AttributeError):
            outcome = Outcome(fault=f"its output has an unknown shape; update {self.package} and rebut")
        if not outcome.fault and (done.status or not outcome.answer):
            outcome.fault = last_words(done)
        self._unreported += _priced(outcome.usage, outcome.model or self.model)
        return outcome

    def _reply(self, outcome: Outcome, brief: Brief, before: Usage) -> Reply:
        if outcome.session:
            self._session = Session(outcome.session, brief, before + outcome.usage)
        return Reply(outcome.answer, self.take_unreported(), outcome.model)

    def _error(self, fault: str) -> AgentError:
        cause = redacted(fault)
        if _NO_LOGIN.search(cause) and "429" not in cause:
            return AgentError(f"{self.name} is not logged in ({cause}). Run `{self.login}`.")
        advice = f"See whether `{self.name}` works by itself, and is up to date."
        return AgentError(f"{self.name} failed ({cause}). {advice}", retry=not _REFUSED.search(cause))


def last_words(done: Completed) -> str:
    lines = [line for line in _NOISE.sub("", done.stderr).splitlines() if line.strip()]
    errors = [line for line in lines if "error" in line.lower()]
    return " ".join(errors[:2] or lines[-2:]) or f"it gave no answer, and exit status {done.status}"


def _priced(usage: Usage, model: str) -> Usage:
    """Where a CLI gives no cost: what its tokens would cost at the provider's list prices."""
    if usage.cost is not None or not usage.tokens:
        return usage
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cached_tokens,
        output_tokens=usage.output_tokens,
    )
    try:
        return usage.model_copy(update={"cost": float(genai_prices.calc_price(tokens, model).total_price)})
    except (LookupError, ValueError):
        return usage


def _events(stdout: str) -> Iterator[Event]:
    for line in stdout.split("\n"):
        with suppress(ValueError):
            if isinstance(event := json.loads(line), dict):
                yield event
