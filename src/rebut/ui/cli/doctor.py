"""`rebut doctor`."""

import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from rebut.errors import RebutError
from rebut.text.quoting import one_line
from rebut.ui.cli.options import common_options
from rebut.ui.cli.output import print_json, print_text

if TYPE_CHECKING:
    from rebut.agents.doctor import Check, Diagnosis


@click.command()
@click.option("--agent", "agents", metavar="A", multiple=True, help="Try only this agent. May be repeated.")
@click.option("--timeout", type=float, default=90, metavar="S", help="Seconds for each agent (default 90).")
@common_options
def doctor(agents: tuple[str, ...], timeout: float, as_json: bool, root: str | None) -> int:
    """Find out which agents and which sandbox work here.

    Each agent is asked to run one shell command. The exit status is 4 if one that a debate would use
    does not answer.
    """
    from rebut.agents import doctor as api
    from rebut.engine.project import Project

    click.echo("Trying the agents and the sandboxes...", err=True)
    with Project(root) as project:
        diagnosis = api.doctor(project.root, agents=agents, timeout=timeout)
    if as_json:
        print_json(diagnosis.to_json())
    else:
        print_text("\n".join(_report(diagnosis)))
    return 0 if diagnosis.ready else RebutError.exit_status


def _report(diagnosis: "Diagnosis") -> Iterator[str]:
    yield from _section("Agents", diagnosis.agents)
    yield from _section("Sandboxes", diagnosis.sandboxes)
    yield from _section("In the sandbox", diagnosis.abilities)
    yield one_line(f"A debate would use {', '.join(diagnosis.chosen)} ({diagnosis.why}).")
    if not diagnosis.ready:
        working = [shlex.quote(check.name) for check in diagnosis.agents if check.status == "works"]
        instead = f", or pass --agent {working[0]}" if working else ""
        yield one_line(f"Not ready: {', '.join(diagnosis.failing)} would fail. Fix that as shown{instead}.")
    if diagnosis.sandbox:
        yield f"Seats and commands run under {diagnosis.sandbox}."
    else:
        yield "There is no sandbox, so seats get no shell and no command is run."
        yield "Fix one as shown or, in a container that you can throw away, pass --no-sandbox."


def _section(title: str, checks: Sequence["Check"]) -> Iterator[str]:
    if checks:
        yield title
        yield from (one_line(f"- {check.name}: {check.status}. {check.detail}") for check in checks)
        yield ""
