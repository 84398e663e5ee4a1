"""From a function to a tool. Its docstring and signature are what an agent is told: keep them short."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from mcp import types
from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from rebut.core.model import explain
from rebut.errors import InputError
from rebut.text.quoting import one_line
from rebut.ui.mcp.context import ToolContext

Json = dict[str, Any]
Function = Callable[..., Awaitable[object]]
"""Takes the context, then the tool's arguments, and gives a JSON value."""

READS = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
ADDS = types.ToolAnnotations(destructive_hint=False, open_world_hint=False)
SETTLES = types.ToolAnnotations(destructive_hint=False, idempotent_hint=True, open_world_hint=False)
ASKS_MODELS = types.ToolAnnotations(destructive_hint=False, open_world_hint=True)
EDITS_FILES = types.ToolAnnotations(destructive_hint=True, open_world_hint=True)


@dataclass(frozen=True)
class Tool:
    function: Function
    effect: types.ToolAnnotations
    unknown: Literal["forbid", "ignore"] = "forbid"
    """What becomes of an argument that the function does not take."""

    @property
    def name(self) -> str:
        return self.function.__name__

    def listing(self) -> types.Tool:
        return types.Tool(
            name=self.name,
            description=one_line(self.function.__doc__ or ""),
            input_schema=self._arguments.model_json_schema(schema_generator=_Terse),
            annotations=self.effect,
        )

    async def call(self, context: ToolContext, arguments: Mapping[str, Any]) -> object:
        # Some models send every argument, with null for those that they leave out.
        fields = self._arguments.model_fields
        given = {
            k: v for k, v in arguments.items() if v is not None or (k in fields and fields[k].is_required())
        }
        try:
            checked = self._arguments.model_validate(given)
        except ValidationError as error:
            faults = (f"{fault}." for fault in explain(error)[:5])
            raise InputError(
                f"{' '.join(faults)} {self.name} takes: {', '.join(fields) or 'nothing'}."
            ) from None
        return await self.function(context, **dict(checked))

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        _, *parameters = inspect.signature(self.function).parameters.values()
        fields: Json = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters
        }
        return create_model(self.name, __config__=ConfigDict(extra=self.unknown), **fields)


class _Terse(GenerateJsonSchema):
    """The tool list rides in every prompt of the user's agent: no titles, and no talk of null."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        return {key: value for key, value in super().model_schema(schema).items() if key != "title"}

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return {k: v for k, v in super().default_schema(schema).items() if k != "default" or v}
