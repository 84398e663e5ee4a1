"""How a format questions a small model."""

from collections.abc import Mapping
from typing import Any, Protocol


class Respondent(Protocol):
    async def ask(self, prompt: str, schema: Mapping[str, Any]) -> Any:
        """Answer one narrow question with a value that fits `schema`."""
