"""Which tests a runner's output names as failing. The samples are real outputs, shortened and renamed."""

import os
import subprocess
import sys

import pytest
from support.checkouts import write

from rebut.checks.reports import named_failures

OUTPUTS = {
    "shop TestEuros": "--- FAIL: TestEuros (0.00s)\n    a_test.go:4: got $\nFAIL\nFAIL\tshop\t0.018s\nFAIL\n",
    "euros": """\
running 2 tests
test euros ... FAILED

---- euros stdout ----

thread 'euros' (12093) panicked at src/lib.rs:4:27:
  left: "$"

failures:
    euros

test result: FAILED. 1 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.018s

error: test failed, to rerun pass `--lib`
error: 1 target failed:
    `--lib`
""",
    "./a.test.js total › euros": """\
FAIL ./a.test.js
  ● total › euros

    Received: "$"

      at Object.toBe (a.test.js:4:110)

Test Suites: 1 failed, 1 total
Tests:       1 failed, 1 passed, 2 total
Time:        0.018s
Ran all test suites.
""",
    "a.test.js > total > euros": """\
\x1b[41m\x1b[1m FAIL \x1b[22m\x1b[49m a.test.js > total > euros
AssertionError: expected '$' to be 'E'

 ❯ a.test.js:4:110

 Test Files  1 failed (1)
      Tests  1 failed | 1 passed (2)
   Duration  0.018s
""",
    "shows euros": """\
not ok 2 - shows euros
  ---
  location: '/shop/n.mjs:4:51'
  error: "'$' == 'E'"
  ...
# pass 1
# fail 1
# cancelled 0
# duration_ms 19.2
""",
    "lists euros": """\
ℹ pass 1
ℹ fail 1
ℹ cancelled 0

✖ failing tests:

test at n.mjs:4:51
✖ lists euros (1.6ms)
  AssertionError [ERR_ASSERTION]: '$' == 'E'
      at Test.run (node:internal/test_runner/test:796:25)
""",
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_failure_is_known_by_its_name_and_message_and_not_by_its_line_or_time(name):
    output = OUTPUTS[name]
    assert list(named_failures(output)) == [name]
    assert named_failures(output.replace(":4:", ":9:").replace("0.018s", "2.5s")) == named_failures(output)
    assert named_failures(output.replace("$", "£")) != named_failures(output)


@pytest.mark.parametrize(
    "output",
    [
        OUTPUTS["shop TestEuros"] + "lint: 3 errors\n",
        "FAIL\tother [build failed]\n" + OUTPUTS["shop TestEuros"],
        OUTPUTS["euros"].partition("error: 1 target")[0],
        OUTPUTS["./a.test.js total › euros"].replace("1 failed, 1 passed", "2 failed"),
    ],
)
def test_no_test_is_named_unless_the_names_account_for_everything(output):
    assert named_failures(output) == {}


def pytest_failures(folder, message, *flags):
    source = f"def deep():\n    raise ValueError({message!r})\ndef test_a():\n    deep()\n"
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", "pytest", *flags]
    write(folder, {"test_it.py": source})
    return named_failures(subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True).stdout)


def test_pytest_failures_differ_by_their_whole_message_and_count_only_after_a_whole_run(project):
    message = "A long message, of which a summary shows only the start. " * 3
    assert pytest_failures(project, message) == {"test_it.py::test_a": f"ValueError: {message.strip()}"}
    assert pytest_failures(project, message, "-x") == {}
