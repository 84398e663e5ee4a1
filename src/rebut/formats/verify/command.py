"""`rebut verify`, and the commands that act on its findings."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rebut.errors import InputError
from rebut.formats.verify.post_command import post
from rebut.ui.cli.options import common_options, id_argument, optional_id_argument, running_options
from rebut.ui.cli.output import finish, print_json, print_text

if TYPE_CHECKING:
    from rebut.engine.result import Result

_FILE = click.Path(dir_okay=False, path_type=Path)
_guard_option = click.option(
    "--guard", "guards", multiple=True, metavar="CMD", help="Run the project's tests. Repeatable."
)


@click.command()
@click.argument(
    "words", nargs=-1, metavar="[QUESTION | A..B | URL] [PATH]...", type=click.Path(readable=False)
)
@click.option("--base", metavar="REF", help="Judge the change since the branch left REF.")
@click.option("--head", metavar="REF", help="Judge this revision, not the working tree.")
@click.option("--staged", is_flag=True, help="Judge what is staged for the next commit.")
@click.option("--committed", is_flag=True, help="Judge HEAD, not the working tree.")
@click.option("--pr", metavar="N|URL", help="Judge a GitHub pull request.")
@click.option("--exclude", multiple=True, metavar="GLOB", help="Leave these files out. Repeatable.")
@click.option(
    "--effort", type=click.Choice(["quick", "standard", "thorough"], False), help="Default: standard."
)
@click.option("--estimate", is_flag=True, help="Only say what it would cost.")
@click.option(
    "--rounds", type=int, metavar="N", help="Rounds of challenge, at most. Alone, it means thorough."
)
@click.option("--debaters", default=3, metavar="N", help="How many debaters (default 3).")
@_guard_option
@click.option("--require-runs", is_flag=True, help="Exit 4 for a SAFE for which no code was run.")
@click.option(
    "--follows", metavar="ID|FILE", help="Also rerun the proofs of this verify, or of a result.json."
)
@click.option("--again", is_flag=True, help="Read all the code anew, even if a person settled it.")
@click.option("--sarif", type=_FILE, help="Also save the findings here as SARIF.")
@click.option("--rdjson", type=_FILE, help="Also save them here for reviewdog.")
@click.option("--id", metavar="NAME", help="A name for the debate.")
@running_options
def verify(
    words: tuple[str, ...],
    estimate: bool,
    sarif: Path | None,
    rdjson: Path | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Review a change or a question about the code, to a verdict that rests on checked evidence.

    With no arguments, it judges the branch against where it left the main one. With a QUESTION alone, an
    explorer finds the files. --agent fills the debaters, then the explorer and the synthesizer.
    """
    from rebut.files import write_atomically
    from rebut.formats.verify import start
    from rebut.formats.verify.report import SARIF_FILE
    from rebut.ui.cli.live import LiveView

    if (sarif or rdjson) and options["detach"]:
        raise InputError(
            f"--sarif and --rdjson cannot wait for a detached debate. Its archive will have {SARIF_FILE}."
        )
    options |= _subject(words, options)
    if estimate:
        size = start.estimate(**options)
        print_json(size.to_json()) if as_json else print_text(f"At {size.effort} effort: {size}")
        return 0
    with LiveView() as view:
        result = start.verify(watcher=view, **options)
    if sarif and result.outcome:
        write_atomically(sarif, Path(result.record, SARIF_FILE).read_text(encoding="utf-8"))
    if rdjson and result.outcome:
        _save_rdjson(result, rdjson)
    return finish(result, as_json=as_json, detached=options["detach"])


def _save_rdjson(result: "Result", path: Path) -> None:
    from rebut.files import write_atomically
    from rebut.formats.verify.rdjson import rdjson
    from rebut.git.frozen import Trees

    repository = Trees(Path(result.root)).repository
    folder = "/".join(repository.root.relative_to(repository.top).parts) if repository else ""
    write_atomically(path, json.dumps(rdjson(result.to_json(), folder), indent=2) + "\n")


def _subject(words: tuple[str, ...], options: dict[str, Any]) -> dict[str, Any]:
    """The first word may be a pull request, a range, a path or the question."""
    from rebut.engine.project import Project
    from rebut.formats.verify.request import is_path
    from rebut.git.frozen import Trees
    from rebut.git.revisions import is_range

    if not words:
        return {}
    first, *rest = words
    if re.fullmatch(r"https?://\S+", first.strip()):
        name = "pr"
    elif ".." in first and is_range(first, Trees(Project(options["root"]).root)):
        name = "head"
    elif is_path(first, options["root"]):
        return {"paths": words}
    else:
        name = "question"
    if options.get(name) is not None:
        raise InputError(f"{first} and --{name} both name the code to judge. Give one of them.")
    return {name: first, "paths": rest}


@click.command()
@optional_id_argument
@_guard_option
@click.option("--no-sandbox", is_flag=True, help="Run in a plain copy. For use inside a container.")
@common_options
def recheck(id: str | None, as_json: bool, **options: Any) -> int:
    """Rerun a verify's proofs and guards on the code as it is now. No model is called.

    With no ID, it takes this branch's last verify. The exit status is 0 only when nothing counted is open
    or stale.
    """
    from rebut.formats.verify import rechecking
    from rebut.ui.cli.live import LiveView

    with LiveView() as view:
        result = rechecking.recheck(id, watcher=view, **options)
    return finish(result, as_json=as_json)


@click.command()
@id_argument
@click.argument("finding")
@click.option("--reason", required=True, help="Why the finding is wrong.")
@click.option("--false-alarm", is_flag=True, help="Ask no seat: mark it as wrong, and tell later debates.")
@running_options
def dispute(id: str, finding: str, reason: str, false_alarm: bool, as_json: bool, **options: Any) -> int:
    """Argue against a finding of a verify, and have the seats answer."""
    from rebut.formats.verify import answering
    from rebut.formats.verify.waiver_file import FILE_NAME
    from rebut.ui.cli.live import LiveView

    if false_alarm:
        result = answering.waive(id, finding, reason=reason, false_alarm=True, root=options["root"])
        click.echo(f"Marked {finding.upper()} as a false alarm. Commit {FILE_NAME}.", err=True)
    else:
        with LiveView() as view:
            result = answering.dispute(id, finding, reason=reason, watcher=view, **options)
    return finish(result, as_json=as_json, detached=options["detach"])


@click.command()
@id_argument
@click.argument("finding")
@click.option("--reason", required=True, help="Why it is acceptable, for the team.")
@common_options
def waive(id: str, finding: str, reason: str, as_json: bool, root: str | None) -> None:
    """Accept a finding of a verify, until its code changes."""
    from rebut.formats.verify import answering
    from rebut.formats.verify.waiver_file import FILE_NAME

    result = answering.waive(id, finding, reason=reason, root=root)
    if as_json:
        print_json(result.to_json())
    else:
        print_text(f"Waived {finding.upper()}, and {result.id} is now {result.outcome}. Commit {FILE_NAME}.")


COMMANDS = (verify, recheck, dispute, waive, post)
