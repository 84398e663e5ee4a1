"""The `preset_config` of `moa_init`."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, WithJsonSchema
from pydantic_core import from_json


class _Agent(BaseModel):
    model_config = ConfigDict(extra="allow")

    id: str
    binding_slot: str | None = None


class Limits(BaseModel):
    rounds: int | None = None
    turn_timeout: float | None = None
    max_chars: int | None = None


class _Preset(BaseModel):
    model_config = ConfigDict(extra="allow")

    agents: list[Annotated[_Agent, BeforeValidator(lambda a: {"id": a} if isinstance(a, str) else a)]]
    debate: Limits | None = None


def _decoded(value: object) -> object:
    """Models often send an object as the text of its JSON."""
    return from_json(value) if isinstance(value, str) else value


Preset = Annotated[_Preset, BeforeValidator(_decoded), WithJsonSchema({"type": "object"})]
