"""The menus. Each step does one thing and gives the next step, or None when the person is done."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import click

from rebut.engine.format import format_named, modules
from rebut.engine.project import debates, show
from rebut.engine.result import Result
from rebut.engine.steering import delete, resume, verdict
from rebut.errors import InputError
from rebut.store.protocols import DAMAGED
from rebut.ui.cli.output import NONE_YET, finish, print_debate, print_text
from rebut.ui.cli.picking import pick
from rebut.ui.cli.questions import Choice, ask, choose

if TYPE_CHECKING:
    from rebut.core.debate import Continuation

Step = Callable[[], "Step | None"]
Decision = Literal["accept", "modify", "reject"]


@dataclass
class Menus:
    root: str | None
    options: dict[str, Any] = field(default_factory=dict)
    """The flags of `rebut continue`, for whichever way is chosen."""
    exit_status: int = 0

    def run(self, step: Step | None) -> int:
        """Gives the exit status of the last debate that ran or was settled."""
        while step:
            step = step()
        return self.exit_status

    def browse(self) -> Step | None:
        if not debates(root=self.root):
            click.echo(NONE_YET)
            return ask_next("What next?", [Choice("Start a new debate", self.start), _DONE])
        id = pick(self.root)
        return partial(self.view, id) if id else None

    def view(self, id: str) -> Step | None:
        try:
            result = show(id, root=self.root)
        except InputError as error:
            if not any(one.id == id and one.stage == DAMAGED for one in debates(root=self.root)):
                raise
            print_text(str(error))
            return ask_next("What next?", [*self._others(), self.deleting(id), _DONE])
        return partial(self.shown, result)

    def shown(self, result: Result) -> Step | None:
        if step := _menu_of(result).in_place_of_showing(self, result):
            return step
        print_debate(result)
        return partial(self.next_steps, result)

    def next_steps(self, result: Result) -> Step | None:
        going_on = [Choice("Continue it", partial(self.continuing, result), f"rebut continue {result.id}")]
        format = format_named(result.format)
        deciding = [self.deciding(result)] if result.outcome in format.takes_verdict else []
        starting = [Choice[Step]("Start a new debate", self.start, "rebut pair | verify | duel")]
        if result.status == "interrupted":
            choices = [*going_on, *self._others(), *starting]
        else:
            can_go_on = result.outcome in format.can_continue
            choices = [*starting, *(going_on if can_go_on else []), *deciding, *self._others()]
        return ask_next("What next?", [*choices, _DONE])

    def continuing(self, result: Result) -> Step | None:
        return _menu_of(result).continuing(self, result) or partial(self._continue, result.id, "resume")

    def start(self) -> Step | None:
        menus = sorted((module.MENU for module in modules("menu")), key=lambda menu: menu.place)
        return ask_next("Which kind?", [Choice(m.label, partial(m.start, self), m.command) for m in menus])

    def _continue(self, id: str, how: "Continuation") -> Step | None:
        return self.watch(partial(resume, id, how=how, **self.options))

    def watch(self, run: Callable[..., Result]) -> Step:
        from rebut.ui.cli.live import LiveView

        with LiveView() as view:
            result = run(root=self.root, watcher=view)
        return self._ended(result)

    def _decide(self, id: str) -> Step | None:
        if not (fields := ask_verdict()):
            return None
        return self._ended(verdict(id, root=self.root, **fields))

    def _delete(self, id: str) -> Step | None:
        if confirm_deleting(id):
            click.echo(f"Deleted {delete(id, root=self.root)}.")
        return self.browse

    def _ended(self, result: Result) -> Step:
        self.exit_status = finish(result, as_json=False, detached=self.options.get("detach", False))
        return partial(self.next_steps, result)

    def way(self, id: str, how: "Continuation", label: str) -> Choice[Step]:
        return Choice(label, partial(self._continue, id, how), f"rebut continue {id} --{how}")

    def deciding(self, result: Result) -> Choice[Step]:
        command = f"rebut verdict {result.id} accept|modify|reject --reason TEXT"
        return Choice("Give a verdict", partial(self._decide, result.id), command)

    def deleting(self, id: str) -> Choice[Step]:
        return Choice("Delete it", partial(self._delete, id), f"rebut delete {id} --yes")

    def _others(self) -> list[Choice[Step]]:
        are_others = len(debates(root=self.root)) > 1
        return [Choice("View another debate", self.browse, "rebut list")] if are_others else []


_DONE = Choice[Step]("Done", lambda: None)


class FormatMenu:
    """What a format adds to the menus. Its `menu.py` holds one as `MENU`."""

    label = ""
    command = ""
    place = 100
    """Among the kinds of debate that can be started."""

    def start(self, menus: Menus) -> Step | None:
        raise NotImplementedError

    def in_place_of_showing(self, menus: Menus, result: Result) -> Step | None:
        return None

    def continuing(self, menus: Menus, result: Result) -> Step | None:
        """The step that asks how to continue; None where there is only one way."""
        return None


def _menu_of(result: Result) -> FormatMenu:
    menu: FormatMenu = getattr(format_named(result.format).module("menu"), "MENU", FormatMenu())
    return menu


def ask_next(question: str, choices: list[Choice[Any]]) -> Step | None:
    click.echo()
    step: Step | None = choose(question, choices)
    return step


def ask_verdict(
    decision: Decision | None = None, reason: str | None = None, require: Sequence[str] = ()
) -> dict[str, Any] | None:
    """Asks for what was not given."""
    decisions: list[Choice[Decision]] = [
        Choice("Accept it as it is", "accept"),
        Choice("Modify: accept it once some changes are made", "modify"),
        Choice("Reject it", "reject"),
    ]
    if not (decision := decision or choose("Your verdict?", decisions)):
        return None
    if not (reason := reason or ask("Why?", required=True)):
        return None
    required = list(require)
    while decision == "modify" and (change := ask("A change that it needs (none to finish):")) != "":
        if change is None:
            return None
        required.append(change)
    return {"decision": decision, "reason": reason, "require": required}


def confirm_pruning(which: str, days: int) -> bool:
    choices = [
        Choice("Keep them", False),
        Choice("Delete them", True, f"rebut prune --older-than {days} --yes"),
    ]
    return bool(choose(f"Delete {which} and their records for good?", choices))


def confirm_deleting(id: str) -> bool:
    choices = [Choice("Keep it", False), Choice("Delete it", True, f"rebut delete {id} --yes")]
    return bool(choose(f"Delete {id} and its record for good?", choices))
