"""The menus. Each step does one thing and gives the next step, or None when the person is done."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import click

import rebut
from rebut.api.result import Result
from rebut.api.shelf import DAMAGED
from rebut.cli.debates import NONE_YET, has_ways, line, print_debate
from rebut.cli.output import finish, print_text
from rebut.cli.questions import Choice, ask, choose
from rebut.errors import InputError

if TYPE_CHECKING:
    from rebut.api.pair import NoPairFits
    from rebut.core.debate import Continuation

Step = Callable[[], "Step | None"]
Decision = Literal["accept", "modify", "reject"]

MOST_OFFERED = 500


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
        if not rebut.debates(root=self.root):
            click.echo(NONE_YET)
            return _next("What next?", [Choice("Start a new debate", self.start), _DONE])
        id = pick(self.root)
        return partial(self.view, id) if id else None

    def view(self, id: str) -> Step | None:
        try:
            result = rebut.show(id, root=self.root)
        except InputError as error:
            if not any(one.id == id and one.stage == DAMAGED for one in rebut.debates(root=self.root)):
                raise
            print_text(str(error))
            return _next("What next?", [*self._others(), self._deleting(id), _DONE])
        return partial(self.shown, result)

    def shown(self, result: Result) -> Step | None:
        if result.details.get("just_recovered"):
            return partial(self._recovered, result)
        print_debate(result)
        return partial(self.next_steps, result)

    def next_steps(self, result: Result) -> Step | None:
        going_on = [Choice("Continue it", partial(self.continuing, result), f"rebut continue {result.id}")]
        deciding = [self._deciding(result)] if result.outcome in ("escalated", "NEEDS_HUMAN") else []
        starting = [Choice[Step]("Start a new debate", self.start, "rebut pair | verify | duel")]
        if result.status == "interrupted":
            choices = [*going_on, *self._others(), *starting]
        else:
            can_go_on = result.outcome in ("escalated", "TIMEOUT")
            choices = [*starting, *(going_on if can_go_on else []), *deciding, *self._others()]
        return _next("What next?", [*choices, _DONE])

    def continuing(self, result: Result) -> Step | None:
        if not has_ways(result):
            return partial(self._continue, result.id, "resume")
        if result.details.get("just_recovered"):
            return partial(self._recovered, result)
        id, done, most = result.id, result.details["rounds_done"], result.details["max_rounds"]
        if result.outcome == "escalated":
            choices = [
                self._way(id, "another-round", f"Run another round (the limit becomes {most + 1})"),
                self._deciding(result),
                Choice("Read the transcript first", partial(self._read_first, result), f"rebut show {id}"),
            ]
            return _next(f"{id} was escalated after {result.details['rounds']} of {most} rounds.", choices)
        choices = [
            self._way(id, "resume", "Resume at the missing turn"),
            self._way(id, "restart", "Restart at round 1, and keep the old rounds aside"),
            self._way(id, "abandon", "Abandon it as rejected"),
        ]
        return _next(f"{id} was interrupted with {done} of {most} rounds done.", choices)

    def start(self) -> Step | None:
        kinds = [
            Choice("Pair: make or defend a change", self._start_pair, "rebut pair [TASK]"),
            Choice("Verify: test a claim about the code", self._start_verify, "rebut verify QUESTION"),
            Choice("Duel: argue over a document", self._start_duel, "rebut duel DOC"),
        ]
        return _next("Which kind?", kinds)

    def _start_pair(self) -> Step | None:
        task = ask("The task (none to debate the change that is there):")
        return None if task is None else self._pair(task, None)

    def _start_verify(self) -> Step | None:
        question = ask("The question:", required=True)
        return self._watch(partial(rebut.verify, question)) if question else None

    def _start_duel(self) -> Step | None:
        document = ask("The Markdown file:", required=True)
        return self._watch(partial(rebut.duel, document)) if document else None

    def _pair(self, task: str, name: str | None) -> Step | None:
        from rebut.api.pair import NoPairFits

        try:
            return self._watch(partial(rebut.pair, task, name=name))
        except NoPairFits as error:
            return partial(self._pair, task, name) if (name := pick_pair(error)) else None

    def _recovered(self, result: Result) -> Step | None:
        id, pair = result.id, result.details["pair"]
        again = self._way(id, "restart", "Run it again")
        if result.outcome:
            again = Choice("Run it again", partial(self._pair, "", pair), f"rebut pair --pair {pair}")
        choices = [Choice("View it", partial(self.view, id), f"rebut show {id}"), again, self._deleting(id)]
        return _next(f"The meta.json of {id} was rebuilt from its rounds.", choices)

    def _read_first(self, result: Result) -> Step:
        print_debate(result)
        return partial(self.continuing, result)

    def _continue(self, id: str, how: "Continuation") -> Step | None:
        return self._watch(partial(rebut.resume, id, how=how, **self.options))

    def _watch(self, run: Callable[..., Result]) -> Step:
        from rebut.cli.live import LiveView

        with LiveView() as view:
            result = run(root=self.root, watcher=view)
        return self._ended(result)

    def _decide(self, id: str) -> Step | None:
        if not (fields := ask_verdict()):
            return None
        return self._ended(rebut.verdict(id, root=self.root, **fields))

    def _delete(self, id: str) -> Step | None:
        if confirm_deleting(id):
            click.echo(f"Deleted {rebut.delete(id, root=self.root)}.")
        return self.browse

    def _ended(self, result: Result) -> Step:
        self.exit_status = finish(result, as_json=False, detached=self.options.get("detach", False))
        return partial(self.next_steps, result)

    def _way(self, id: str, how: "Continuation", label: str) -> Choice[Step]:
        return Choice(label, partial(self._continue, id, how), f"rebut continue {id} --{how}")

    def _deciding(self, result: Result) -> Choice[Step]:
        command = f"rebut verdict {result.id} accept|modify|reject --reason TEXT"
        return Choice("Give a verdict", partial(self._decide, result.id), command)

    def _deleting(self, id: str) -> Choice[Step]:
        return Choice("Delete it", partial(self._delete, id), f"rebut delete {id} --yes")

    def _others(self) -> list[Choice[Step]]:
        are_others = len(rebut.debates(root=self.root)) > 1
        return [Choice("View another debate", self.browse, "rebut list")] if are_others else []


_DONE = Choice[Step]("Done", lambda: None)


def _next(question: str, choices: list[Choice[Any]]) -> Step | None:
    click.echo()
    step: Step | None = choose(question, choices)
    return step


def pick(root: str | None) -> str | None:
    if not (listings := rebut.debates(root=root)):
        raise InputError(NONE_YET)
    older = f" These are the newest {MOST_OFFERED}; `rebut list` has all." * (len(listings) > MOST_OFFERED)
    return choose(f"Which debate?{older}", [Choice(line(one), one.id) for one in listings[:MOST_OFFERED]])


def pick_pair(error: "NoPairFits") -> str | None:
    choices = [Choice(name, name, f"rebut pair --pair {name}") for name in error.names]
    return choose(f"{error.why} Which should take it?", choices)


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


def confirm_deleting(id: str) -> bool:
    choices = [Choice("Keep it", False), Choice("Delete it", True, f"rebut delete {id} --yes")]
    return bool(choose(f"Delete {id} and its record for good?", choices))
