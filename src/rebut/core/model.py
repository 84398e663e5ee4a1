"""The base of everything that is parsed from an agent or stored in the log."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, model_validator


class Model(BaseModel):
    # Unknown fields are refused: a misspelt `findings` must not read as "nothing found".
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_default(cls, data: Any) -> Any:
        # Providers' strict modes send every field, with null for those left out.
        if not isinstance(data, dict):
            return data
        optional = {name for name, field in cls.model_fields.items() if not field.is_required()}
        return {name: value for name, value in data.items() if value is not None or name not in optional}


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

Upper = BeforeValidator(lambda word: word.strip().upper() if isinstance(word, str) else word)
Lower = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)

M = TypeVar("M", bound=Model)
H = TypeVar("H", bound=Model)


def within(value: object, kind: type[M]) -> Iterator[M]:
    """Every model of one kind inside `value`, at any depth."""
    if isinstance(value, kind):
        yield value
    elif isinstance(value, Model):
        for _, field in value:
            yield from within(field, kind)
    elif isinstance(value, tuple):
        for item in value:
            yield from within(item, kind)


def replaced(holder: H, kind: type[M], change: Callable[[M, Model], M]) -> H:
    """A copy in which each model of one kind is `change(it, the model that holds it)`."""

    def visit(value: object) -> object:
        if isinstance(value, kind):
            return change(value, holder)
        if isinstance(value, Model):
            return replaced(value, kind, change)
        return tuple(map(visit, value)) if isinstance(value, tuple) else value

    return holder.model_copy(update={name: visit(value) for name, value in holder})
