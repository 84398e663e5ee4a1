"""The rules of each kind of debate. Pure: events in, state out.

A format is a folder whose `rules` module holds a `Debate` subclass named after it.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from rebut.errors import InputError

if TYPE_CHECKING:
    from rebut.core.debate import Debate


def format_named(name: str) -> "type[Debate]":
    if not name.isidentifier() or not find_spec(f"{__name__}.{name}"):
        raise InputError(f"This rebut has no format named {name!r}. Upgrade rebut to open that debate.")
    rules: type[Debate] = getattr(import_module(f"{__name__}.{name}.rules"), name.capitalize())
    return rules
