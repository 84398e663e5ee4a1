"""The pre-commit hook and completion."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from support import reviews
from support.agents import reciting
from support.checkouts import git, repository, write

import rebut


def test_the_hook_stops_a_commit_until_its_fault_is_fixed(project, tmp_path):
    [hook] = YAML().load(Path(__file__).parents[2] / ".pre-commit-hooks.yaml")
    repository(project, {"shop.py": "# Nothing yet.\n", "old.py": "x = 1\n"})

    def commit(source, con):
        turns = {"scope": reviews.FRAMING, "evaluate": reviews.NOTHING, "challenge": reviews.SIGN_OFF}
        agent = shlex.quote(reciting(tmp_path, turns | {"con evaluate": con}))
        script = f"#!/bin/sh\n{hook['entry']} --agent {agent}\n"
        write(project, {"shop.py": source, ".git/hooks/pre-commit": script})
        (project / ".git/hooks/pre-commit").chmod(0o755)
        git(project, "commit", "--all", "--message", "Add total")

    with pytest.raises(subprocess.CalledProcessError) as stopped:
        commit(reviews.BUGGY, reviews.raises(reviews.finding(reviews.REPRODUCTION)))
    assert b"VERDICT: RISKY" in stopped.value.stderr
    commit(reviews.CORRECT, reviews.NOTHING)
    assert (git(project, "log", "-1", "--format=%s"), git(project, "status", "--short")) == ("Add total", "")
    git(project, "commit", "--amend", "--no-edit")
    git(project, "rm", "old.py")
    git(project, "commit", "--message", "Remove old code")
    assert rebut.show(rebut.debates()[0].id).details["scope"] == ["old.py"]


@pytest.mark.parametrize(
    ("typed", "offered"), [("ver", "verify verdict"), ("duel --ag", "--again --agent"), ("show ta", "tabs")]
)
def test_bash_completes_commands_flags_and_ids(project, typed, offered):
    rebut.roundtable("Tabs or spaces?", ["ann"], id="tabs")
    script = f"""
        eval "$(rebut completion bash)"
        COMP_WORDS=(rebut {typed}) COMP_CWORD={len(typed.split())}
        _rebut_completion rebut
        echo "${{COMPREPLY[@]}}"
    """
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout.strip() == offered


def test_guards_in_a_hook_do_not_get_the_python_that_pre_commit_made(project, tmp_path):
    own = write(tmp_path / "py_env-python3", {"bin/python3": "#!/bin/sh\nexit 1\n"})
    (own / "bin/python3").chmod(0o755)
    git(write(repository(project, {"a.py": ""}), {"a.py": "A = 1\n"}), "add", "a.py")
    program = f"import sys, rebut.ui.cli; sys.prefix = {str(own)!r}; rebut.ui.cli.main()"
    env = os.environ | {"PRE_COMMIT": "1", "VIRTUAL_ENV": str(own), "PATH": f"{own}/bin:{os.environ['PATH']}"}
    words = [sys.executable, "-c", program, "verify", "--staged", "--guard", "python3 -V"]
    words += ["--agent", reciting(tmp_path, {"evaluate": reviews.NOTHING})]
    assert subprocess.run(words, env=env, capture_output=True, check=False).returncode == 0
