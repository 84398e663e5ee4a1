"""What every tool works with."""

import asyncio
import time
from dataclasses import dataclass, field

from rebut.engine.project import Project
from rebut.engine.seats import Said
from rebut.web.server import Page


@dataclass(frozen=True)
class ToolContext:
    project: Project
    page: Page
    began: float = field(default_factory=time.monotonic)
    checks: dict[tuple[str, str], asyncio.Task[Said]] = field(default_factory=dict)
    """Turns whose runs outlast a call, by debate and seat. A client's time limit must not cancel them."""

    async def checked(self, id: str, seat: str, timeout: float) -> Said | None:
        """What came of the seat's turn; None while it is still being checked."""
        check = self.checks[id, seat]
        await asyncio.wait([check], timeout=timeout)
        if not check.done():
            return None
        self.checks.pop((id, seat), None)
        return check.result()
