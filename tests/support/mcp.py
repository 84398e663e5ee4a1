"""rebut's MCP server, as the official client sees it."""

import json
import os
from contextlib import asynccontextmanager
from dataclasses import dataclass

from mcp import Client, StdioServerParameters
from support.command import REBUT

from rebut.ui.mcp.server import server_for


class ToolError(Exception):
    pass


@dataclass
class Tools:
    client: Client

    async def call(self, tool, /, **arguments):
        result = await self.client.call_tool(tool, arguments)
        if result.is_error:
            raise ToolError(result.content[0].text)
        return json.loads(result.content[0].text)

    async def open(self, agents="ab", id="t", reference="Is the cache safe?", **debate):
        await self.call("moa_init", task_id=id, preset_config={"agents": list(agents), "debate": debate})
        await self.call("moa_start_debate", task_id=id, reference_results=reference)

    def wait(self, seat, id="t", **more):
        return self.call("moa_wait_turn", task_id=id, agent_id=seat, **more)

    def say(self, seat, content="A point.", id="t", **more):
        return self.call("moa_submit_turn", task_id=id, agent_id=seat, content=content, **more)

    async def result(self, id):
        while (found := await self.call("wait_result", id=id)).get("retry"):
            pass
        return found


@asynccontextmanager
async def served():
    """In this process, for the project of the working directory."""
    with server_for() as server:
        async with Client(server) as connected:
            yield Tools(connected)


@asynccontextmanager
async def launched():
    """`rebut mcp`, in a process of its own."""
    async with Client(StdioServerParameters(command=REBUT, args=["mcp"], env=dict(os.environ))) as connected:
        yield Tools(connected)
