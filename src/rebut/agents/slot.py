"""A `[slots.NAME]` table of `rebut.toml`: an agent under a name of the user's."""

from typing import Literal, get_args

from pydantic import Field

from rebut.core.model import Model, Text

Effort = Literal["minimal", "low", "medium", "high", "xhigh", "max"]
EFFORTS: tuple[str, ...] = get_args(Effort)


class Slot(Model):
    agent: Text
    instructions: str = ""
    """The path of a file that makes the agent a specialist."""
    base_url: Text | None = None
    api_key_env: Text | None = None
    context: int | None = Field(None, ge=1024)
    reasoning_effort: Effort | None = None
    login: tuple[Text, ...] = ()
    """The folders and files in which an `acp:` program keeps its login."""

    @property
    def names_address_or_key(self) -> bool:
        """Which only the user's own file may do."""
        return bool(self.base_url or self.api_key_env or self.login)
