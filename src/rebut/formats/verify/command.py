"""`rebut verify` and `rebut waive`."""

from pathlib import Path
from typing import Any

import click

from rebut.errors import InputError
from rebut.ui.cli.options import common_options, id_argument, running_options
from rebut.ui.cli.output import finish, print_json, print_text


@click.command()
@click.argument("words", nargs=-1, metavar="[QUESTION] [PATH]...", type=click.Path(readable=False))
@click.option("--base", metavar="REF", help="Judge the change since the branch left REF.")
@click.option("--committed", is_flag=True, help="Judge HEAD, not the working tree.")
@click.option("--rounds", default=2, metavar="N", help="Rounds of challenge, at most (default 2).")
@click.option("--debaters", default=3, metavar="N", help="How many debaters (default 3).")
@click.option("--guard", "guards", multiple=True, metavar="CMD", help="Run the project's tests. Repeatable.")
@click.option("--require-runs", is_flag=True, help="Exit 4 for a SAFE for which no code was run.")
@click.option("--sarif", type=click.Path(dir_okay=False, path_type=Path), help="Also save the SARIF here.")
@click.option("--id", metavar="NAME", help="A name for the debate.")
@click.option("--again", is_flag=True, help="Debate anew, although a person settled this very code.")
@running_options
def verify(words: tuple[str, ...], sarif: Path | None, as_json: bool, **options: Any) -> int:
    """Debate a question about the code, and give a verdict that rests on checked evidence.

    An explorer frames the question, and finds the scope unless PATHs or --base fix it. --agent fills the
    debaters, then the explorer and the synthesizer.
    """
    from rebut.files import write_atomically
    from rebut.formats.verify import start
    from rebut.formats.verify.rules.report import SARIF_FILE
    from rebut.ui.cli.live import LiveView

    if sarif and options["detach"]:
        raise InputError(f"--sarif cannot wait for a detached debate. Take {SARIF_FILE} from its archive.")
    question = None if not words or start.is_path(words[0], options["root"]) else words[0]
    with LiveView() as view:
        result = start.verify(question, words[question is not None :], watcher=view, **options)
    if sarif and result.outcome:
        write_atomically(sarif, Path(result.record, SARIF_FILE).read_text(encoding="utf-8"))
    return finish(result, as_json=as_json, detached=options["detach"])


@click.command()
@id_argument
@click.argument("finding")
@click.option("--reason", required=True, help="Why it is acceptable, for the team.")
@common_options
def waive(id: str, finding: str, reason: str, as_json: bool, root: str | None) -> None:
    """Accept a finding of a verify, until its code changes."""
    from rebut.formats.verify import start
    from rebut.formats.verify.waiver_file import FILE_NAME

    result = start.waive(id, finding, reason=reason, root=root)
    if as_json:
        print_json(result.to_json())
    else:
        print_text(f"Waived {finding.upper()}, and {result.id} is now {result.outcome}. Commit {FILE_NAME}.")


COMMANDS = (verify, waive)
