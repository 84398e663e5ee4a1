"""The roundtable, as shared code sees it."""

from typing import TYPE_CHECKING

from rebut.engine.format import Format

if TYPE_CHECKING:
    from rebut.core.debate import Debate


class RoundtableFormat(Format):
    name = "roundtable"

    def rules(self) -> "type[Debate]":
        from rebut.formats.roundtable.debate import Roundtable

        return Roundtable


FORMAT = RoundtableFormat()
