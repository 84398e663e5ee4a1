"""Starting a duel from the menus."""

from functools import partial

from rebut.formats.duel.start import duel
from rebut.ui.cli.menus import FormatMenu, Menus, Step
from rebut.ui.cli.questions import ask


class DuelMenu(FormatMenu):
    label, command, place = "Duel: argue over a document", "rebut duel DOC", 3

    def start(self, menus: Menus) -> Step | None:
        document = ask("The document:", required=True)
        return menus.watch(partial(duel, document)) if document else None


MENU = DuelMenu()
