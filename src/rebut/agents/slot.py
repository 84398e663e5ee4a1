"""A `[slots.NAME]` table of `rebut.toml`: an agent under a name of the user's."""

from pydantic import Field

from rebut.core.model import Model, Text


class Slot(Model):
    agent: Text
    instructions: str = ""
    """The path of a file that makes the agent a specialist."""
    base_url: Text | None = None
    api_key_env: Text | None = None
    context: int | None = Field(None, ge=1024)

    @property
    def names_address_or_key(self) -> bool:
        """Which only the user's own file may do."""
        return bool(self.base_url or self.api_key_env)
