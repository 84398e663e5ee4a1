"""Starting and continuing a pair from the menus."""

from functools import partial

from rebut.engine.result import Result
from rebut.formats.pair.start import NoPairFits, pair
from rebut.ui.cli.menus import FormatMenu, Menus, Step, ask_next
from rebut.ui.cli.output import print_debate
from rebut.ui.cli.questions import Choice, ask, choose


class PairMenu(FormatMenu):
    label, command, place = "Pair: make or defend a change", "rebut pair [TASK]", 1

    def start(self, menus: Menus) -> Step | None:
        task = ask("The task (none to debate the change that is there):")
        return None if task is None else _start(menus, task, None)

    def in_place_of_showing(self, menus: Menus, result: Result) -> Step | None:
        return partial(_recovered, menus, result) if result.details.get("just_recovered") else None

    def continuing(self, menus: Menus, result: Result) -> Step | None:
        if result.status not in ("interrupted", "waiting") and result.outcome != "escalated":
            return None
        return self.in_place_of_showing(menus, result) or partial(_ask_way, menus, result)


def _start(menus: Menus, task: str, name: str | None) -> Step | None:
    try:
        return menus.watch(partial(pair, task, name=name))
    except NoPairFits as error:
        return partial(_start, menus, task, name) if (name := pick_pair(error)) else None


def _ask_way(menus: Menus, result: Result) -> Step | None:
    id, done, most = result.id, result.details["rounds_done"], result.details["max_rounds"]
    if result.outcome == "escalated":
        choices = [
            menus.way(id, "another-round", f"Run another round (the limit becomes {most + 1})"),
            menus.deciding(result),
            Choice("Read the transcript first", partial(_read_first, menus, result), f"rebut show {id}"),
        ]
        return ask_next(f"{id} was escalated after {result.details['rounds']} of {most} rounds.", choices)
    choices = [
        menus.way(id, "resume", "Resume at the missing turn"),
        menus.way(id, "restart", "Restart at round 1, and keep the old rounds aside"),
        menus.way(id, "abandon", "Abandon it as rejected"),
    ]
    return ask_next(f"{id} was interrupted with {done} of {most} rounds done.", choices)


def _read_first(menus: Menus, result: Result) -> Step:
    print_debate(result)
    return partial(_ask_way, menus, result)


def _recovered(menus: Menus, result: Result) -> Step | None:
    id, name = result.id, result.details["pair"]
    again = menus.way(id, "restart", "Run it again")
    if result.outcome:
        again = Choice("Run it again", partial(_start, menus, "", name), f"rebut pair --pair {name}")
    choices = [Choice("View it", partial(menus.view, id), f"rebut show {id}"), again, menus.deleting(id)]
    return ask_next(f"The meta.json of {id} was rebuilt from its rounds.", choices)


def pick_pair(error: NoPairFits) -> str | None:
    choices = [Choice(name, name, f"rebut pair --pair {name}") for name in error.names]
    return choose(f"{error.why} Which should take it?", choices)


def ask_keeping(id: str, findings: list[str]) -> bool | None:
    choices = [
        Choice("Yes", True, f"rebut fix {id} --keep-tests"),
        Choice("No", False, f"rebut fix {id} --no-keep-tests"),
    ]
    return choose(f"Keep the reproduction of {', '.join(findings)} as a test?", choices)


MENU = PairMenu()
