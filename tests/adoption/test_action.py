"""The GitHub Action, run as a runner would run its step."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import reviews
from support.agents import reciting
from support.checkouts import commit, git, repository, write
from support.command import REBUT

REPOSITORY = Path(__file__).parents[2]
TOOLS = REPOSITORY / ".ci/downloads/tools/bin"


@pytest.fixture
def step(project, tmp_path):
    base = git(repository(project, {"shop.py": reviews.CORRECT}), "rev-parse", "HEAD")
    commit(project, {"shop.py": reviews.BUGGY})
    hostile = reviews.finding(reviews.REPRODUCTION, claim="Bad.\n::error::forged\n<img src=x>")
    turns = {"scope": reviews.FRAMING, "evaluate": reviews.NOTHING, "challenge": reviews.SIGN_OFF}
    agent = reciting(tmp_path, turns | {"con evaluate": reviews.raises(hostile)})
    files = {name: tmp_path / name for name in ("GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT")}

    def run(event="pull_request", **inputs):
        inputs = {"agents": f"{agent}\n", "question": "", "base": base, "guards": "", "max_cost": ""} | inputs
        env = {f"INPUT_{name.upper()}": value for name, value in inputs.items()}
        env |= files | {"GITHUB_EVENT_NAME": event, "RUNNER_TEMP": tmp_path}
        words = ["bash", REPOSITORY / "action/verify.sh", REBUT]
        done = subprocess.run(words, env=os.environ | env, capture_output=True, text=True)
        summary, outputs = (path.read_text() if path.exists() else "" for path in files.values())
        return done, summary, dict(line.split("=", 1) for line in outputs.splitlines())

    return run


def test_a_proven_fault_fails_the_job_with_a_summary_and_sarif(step):
    done, summary, outputs = step(guards="echo 'one guard'\n\ntrue")
    assert (done.returncode, outputs["verdict"]) == (1, "RISKY")
    assert json.loads(Path(outputs["sarif"]).read_text())["runs"][0]["results"][0]["ruleId"] == "proven"
    heading, _, *report = summary.splitlines()
    assert (heading, report[0][:12]) == ("## rebut: RISKY", "    Debate: ")
    assert all(line.startswith("    ") for line in report)
    assert "Guard: echo 'one guard': passed" in summary
    log = done.stdout.splitlines()
    assert log[-1] == f"::{log[0].removeprefix('::stop-commands::')}::"


def test_a_fork_that_gets_no_key_fails_and_says_why(step):
    done, summary, outputs = step(agents="anthropic:some-model")
    assert (done.returncode, outputs) == (2, {})
    assert "did not finish" in summary
    assert "ANTHROPIC_API_KEY" in summary


def test_an_event_that_gives_secrets_to_a_fork_is_refused(step):
    done, _, outputs = step("pull_request_target")
    assert (done.returncode, outputs, "Use pull_request" in done.stdout) == (2, {}, True)


@pytest.mark.skipif(not TOOLS.exists(), reason="actionlint is missing; .ci/run installs it")
def test_the_action_and_its_example_pass_their_linters(project):
    workflow = (REPOSITORY / "examples/workflow.yml").read_text().replace("OWNER/rebut@main", "./")
    write(repository(project), {".github/workflows/rebut.yml": workflow})
    shutil.copy(REPOSITORY / "action.yml", project)
    for words in ([TOOLS / "actionlint"], [TOOLS / "shellcheck", REPOSITORY / "action/verify.sh"]):
        done = subprocess.run(words, capture_output=True, text=True)
        assert (done.returncode, done.stdout + done.stderr) == (0, "")
