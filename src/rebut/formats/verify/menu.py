"""Starting a verify from the menus."""

from functools import partial

from rebut.formats.verify.start import verify
from rebut.ui.cli.menus import FormatMenu, Menus, Step
from rebut.ui.cli.questions import ask


class VerifyMenu(FormatMenu):
    label, command, place = "Verify: test a claim about the code", "rebut verify QUESTION", 2

    def start(self, menus: Menus) -> Step | None:
        question = ask("The question:", required=True)
        return menus.watch(partial(verify, question)) if question else None


MENU = VerifyMenu()
