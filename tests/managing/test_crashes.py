"""Exit status 1 means that the code is risky, so nothing else may end with it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import command, reviews
from support.agents import reciting
from support.checkouts import commit, git, write

LATIN_1 = os.fsdecode(b"caf\xe9")


@pytest.fixture
def verify(shop, tmp_path):
    """A command whose seats find nothing."""
    write(shop, {"shop.py": reviews.CORRECT})
    turns = {"scope": reviews.FRAMING, "evaluate": reviews.NOTHING, "challenge": reviews.SIGN_OFF}
    agent = reciting(tmp_path, turns)
    return [command.REBUT, "verify", "--base", "main", "--agent", agent]


def in_shell(script, words, **options):
    done = subprocess.run(["bash", "-c", script, "-", *words], capture_output=True, check=False, **options)
    assert b"Traceback" not in done.stderr
    return done.returncode, (done.stdout + done.stderr).decode()


@pytest.mark.parametrize(
    ("raised", "said"),
    [
        ("KeyError('x')", "a bug in rebut (KeyError: 'x')"),
        ("BaseExceptionGroup('', [GeneratorExit()])", "a bug in rebut (GeneratorExit)"),
        ("MemoryError", "not enough memory"),
    ],
)
def test_a_crash_exits_4_and_names_a_file_with_its_traceback(project, tmp_path, raised, said):
    program = (
        "import rebut.commands.project, rebut.ui.cli\n"
        f"def broken(_): raise {raised}\n"
        "rebut.commands.project.Project.debates = broken\n"
        "rebut.ui.cli.main()"
    )
    status, output = in_shell(f'TMPDIR={tmp_path} "$@" list', [sys.executable, "-c", program])
    assert (status, said in output, output.count("\n")) == (4, True, 1)
    assert "in broken" in Path(re.search(r"traceback is in (.+)", output)[1]).read_text()


@pytest.mark.parametrize("script", ['"$@" <&- >&- 2>&-', 'set -o pipefail; "$@" 2>&1 | true'])
def test_a_debate_that_nobody_reads_still_gives_its_verdict(verify, script):
    assert in_shell(script, verify)[0] == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_result_that_cannot_be_written_is_a_failure(project):
    status, output = in_shell('"$@" list --json >/dev/full', [command.REBUT])
    assert (status, "No space left" in output) == (4, True)


def test_names_that_are_not_utf8_give_a_result(shop, verify):
    git(shop, "switch", "--create", LATIN_1)
    commit(shop, {f"{LATIN_1}.py": "x = 1\n"})
    status, output = in_shell('"$@"', verify)
    assert (status, "caf\\xe9.py" in output) == (3, True)
    status, output = in_shell('"$@"', [*verify, "shop.py", f"{LATIN_1}.py"])
    assert (status, "UTF-8" in output) == (2, True)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
def test_a_file_larger_than_the_memory_is_frozen_and_left_out(shop, verify):
    with (shop / "film.mkv").open("wb") as file:
        file.truncate(450_000_000)
    status, output = in_shell('ulimit -d 400000; "$@" --guard "test -s film.mkv"', verify)
    assert (status, "film.mkv" in output) == (0, True)


def test_a_runs_file_may_have_the_name_of_a_record(shop):
    write(shop, {"shop.py": reviews.BUGGY})
    run = reviews.REPRODUCTION | {"files": reviews.REPRODUCTION["files"] | {"meta.json": "\ufeff{}"}}
    result = reviews.review(reviews.seats(con=[reviews.raises(reviews.finding(run)), reviews.SIGN_OFF]))
    shown = command.rebut("show", result.id)
    assert (result.outcome, shown.status) == ("RISKY", 0)
