"""rebut's side of one turn: it hears the agent's answer and usage, and answers requests for permission."""

from typing import Any

from acp import schema

from rebut.core.answers import MAX_ANSWER_CHARS
from rebut.core.events import Usage
from rebut.core.steps import Access
from rebut.sandbox import Workspace


class Client:
    """It offers no files and no terminal, so the agent uses its own tools, which the sandbox confines."""

    def __init__(self, workspace: Workspace) -> None:
        self._allowed = {"read", "search", "think"}
        if workspace.can_run:
            self._allowed.add("execute")
        if workspace.access is Access.WRITE:
            self._allowed |= {"edit", "delete", "move"}
        self._kinds: dict[str, str] = {}
        self.begin()

    def begin(self) -> None:
        """Forget what was heard: an agent that loads a conversation repeats all of it."""
        self.said = ""
        self.requests = Usage()
        self.total_cost: float | None = None
        self.refused_a_tool = False

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                if len(self.said) <= MAX_ANSWER_CHARS:
                    self.said += text
                # The stable protocol has no token counts. Qwen Code adds those of each request here.
                if used := (update.field_meta or {}).get("usage"):
                    self.requests += usage_of(schema.Usage.model_validate(used))
            case schema.ToolCallStart():
                # What it said before a tool call is not its answer.
                self.said = ""
                self._kinds[update.tool_call_id] = update.kind or "other"
            case schema.UsageUpdate(cost=schema.Cost(currency="USD", amount=amount)):
                self.total_cost = amount

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        allowed = (tool_call.kind or self._kinds.get(tool_call.tool_call_id)) in self._allowed
        self.refused_a_tool |= not allowed
        # Never "always", which the agent would save in the user's settings.
        wanted = "allow_once" if allowed else "reject_once"
        for option in options:
            if option.kind == wanted:
                chosen = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=chosen)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))


def usage_of(used: schema.Usage) -> Usage:
    return Usage(
        calls=1,
        input_tokens=used.input_tokens,
        cached_tokens=used.cached_read_tokens or 0,
        output_tokens=used.output_tokens,
    )
