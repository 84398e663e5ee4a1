"""`rebut init`."""

from collections.abc import Iterator
from textwrap import indent
from typing import TYPE_CHECKING

import click

from rebut.text.quoting import one_line
from rebut.ui.cli.options import allow_option, common_options
from rebut.ui.cli.output import print_json, print_text

if TYPE_CHECKING:
    from rebut.setup import Comparison, Outcome, Setup


@click.command()
@click.option("--no-run", is_flag=True, help="Only write rebut.toml, and run none of the project's code.")
@allow_option
@common_options
def init(no_run: bool, as_json: bool, root: str | None) -> int:
    """Write this project's rebut.toml, and try its guards.

    Each guard runs outside the sandbox, as you would run it, and then inside, so use this only on code that
    you trust. The exit status is 1 if the results differ. Run it again after you edit rebut.toml.
    """
    from rebut import setup as api

    setup = api.init(root=root, run=not no_run, note=lambda text: click.echo(one_line(text), err=True))
    if as_json:
        print_json(setup.to_json())
    else:
        print_text("\n\n".join(_report(setup, has_run=not no_run)))
    return 0 if setup.same else 1


def _report(setup: "Setup", *, has_run: bool) -> Iterator[str]:
    if setup.written:
        yield f"Found: {', '.join(setup.kinds)}. Wrote to rebut.toml:"
        yield indent(setup.written.strip(), "    ")
    elif has_run and not setup.guards:
        yield 'Found no tests to run. Name their command in rebut.toml, as in: guards = ["make test"]'
    else:
        yield "rebut.toml is unchanged."
    yield from map(_compared, setup.guards)
    if not setup.same:
        yield "Change rebut.toml as shown, and run `rebut init` again."
    elif not all(guard.inside.ok for guard in setup.guards):
        yield "A guard fails outside the sandbox too. Fix it, or its command, and run `rebut init` again."
    elif setup.guards:
        yield "The guards work in the sandbox. Commit rebut.toml: `verify --base` reads the base's copy."


def _compared(guard: "Comparison") -> str:
    outside, inside = _summary(guard.outside), _summary(guard.inside)
    results = f"{inside}, outside and inside" if guard.same else f"outside, {outside}; inside, {inside}"
    lines = [one_line(f"`{guard.guard}`: {results}."), *filter(None, [guard.why])]
    if new := [name for name in guard.inside.failures if name not in guard.outside.failures]:
        lines.append(one_line(f"Failing only inside: {', '.join(new[:10])}"))
    if failed := next((outcome for outcome in (guard.inside, guard.outside) if not outcome.ok), None):
        lines += ["", indent(failed.output, "    ")]
    return "\n".join(lines)


def _summary(outcome: "Outcome") -> str:
    if outcome.failed_step:
        return f"`{outcome.failed_step}` failed"
    counts = {"passed": outcome.passed, "failed": len(outcome.failures), "skipped": outcome.skipped}
    told = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
    return ("passes" if outcome.ok else "fails") + (f" ({told})" if told else "")
