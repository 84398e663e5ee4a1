"""What a guard comes to, with real test runners in the sandbox. Verify and pair both go by this."""

import asyncio
import shutil
import sys
from contextlib import closing

import pytest
from support.checkouts import repository, write

from rebut.checks import guards
from rebut.core.tasks import Guard, GuardRun, RunGuards
from rebut.git.frozen import Trees
from rebut.sandbox import find_sandbox

pytestmark = pytest.mark.ci

PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"
UNITTEST = f"{sys.executable} -S -m unittest"
SOUND, BROKEN = {"shop.py": "RATE = 1\n"}, {"shop.py": "RATE = 2\n"}
HARMLESS = {"notes.md": "Harmless.\n"}
OLD = "assert 'euro' == 'dollar'"


def suite(*decorators, **bodies):
    """Both pytest and unittest can run it. The decorators are for the last test."""
    tests = [f"    def test_{name}(self):\n        {body}\n" for name, body in bodies.items()]
    tests[-1] = "".join(f"    @{decorator}\n" for decorator in decorators) + tests[-1]
    return {
        "test_shop.py": "import os, socket, unittest, shop\nclass Shop(unittest.TestCase):\n" + "".join(tests)
    }


@pytest.fixture
def guarded(project):
    def run(command, base, change, **task):
        trees = Trees(write(repository(project, SOUND | base), change))
        guard = Guard(name="tests", commands=(command,))

        async def running():
            with closing(await find_sandbox(project)) as sandbox:
                todo = RunGuards((guard,), trees.freeze(), trees.head(), **task)
                return await guards.run_guard(guard, todo, sandbox)

        return asyncio.run(running())

    return run


def refused(run, result, cause):
    return (run.allows_pass, run.result, cause in run.why or run.why) == (False, result, True)


@pytest.mark.parametrize("command", [f"{PYTEST} -qq --tb=no", f"{PYTEST} -p no:junitxml", UNITTEST])
def test_an_old_failure_beside_a_passing_test_is_excused(guarded, command):
    run = guarded(command, suite(sound="pass", old=OLD), HARMLESS)
    assert (run.allows_pass, run.excused, len(run.preexisting)) == (True, True, 1), run.why
    assert "pytest.xml" not in run.output


@pytest.mark.parametrize("command", [PYTEST, UNITTEST])
def test_nothing_is_excused_when_no_test_passed(guarded, command):
    assert refused(guarded(command, suite(old=OLD), BROKEN), "failed", "no test passed")


@pytest.mark.parametrize(
    ("command", "cause"),
    [("pytset -q", "pytset: command not found"), (f"{PYTEST} tset/", "not found: tset/")],
)
def test_a_mistyped_guard_allows_no_pass(guarded, command, cause):
    assert refused(guarded(command, {}, BROKEN), "not_run", cause)


def test_a_missing_file_is_not_blamed_on_the_network(guarded):
    run = guarded(f"{sys.executable} -S -c \"open('absent')\"", {}, BROKEN)
    assert refused(run, "failed", "status 1")


@pytest.mark.parametrize(
    ("command", "test"),
    [
        (PYTEST, suite(sound="pass", stored="assert os.environ['DATABASE_URL'] and shop.RATE == 1")),
        (UNITTEST, suite(sound="pass", stored="assert os.getenv('DATABASE_URL') and shop.RATE == 1")),
        (
            PYTEST,
            suite(
                "unittest.skipUnless(os.getenv('DATABASE_URL'), 'No database.')", sound="pass", stored="pass"
            ),
        ),
        (
            UNITTEST,
            suite(
                "unittest.skipUnless(os.getenv('DATABASE_URL'), 'No database.')", sound="pass", stored="pass"
            ),
        ),
    ],
)
def test_tests_that_need_a_variable_which_the_sandbox_drops_allow_no_pass(
    guarded, monkeypatch, command, test
):
    monkeypatch.setenv("DATABASE_URL", "sqlite://")
    assert refused(guarded(command, test, BROKEN), "not_run", "DATABASE_URL, which the sandbox withholds")


def test_a_variable_that_makes_no_difference_is_not_blamed(guarded, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "sqlite://")
    assert guarded(UNITTEST, suite(sound="os.getenv('DATABASE_URL')", old=OLD), HARMLESS).excused


@pytest.mark.parametrize("body", ["open('.env')", "os.environ['FROM_DOT_ENV']", "import built_extension"])
def test_an_old_failure_that_the_sandbox_may_cause_is_not_excused(guarded, body):
    run = guarded(UNITTEST, suite(sound="pass", outside=body), BROKEN | {".env": "FROM_DOT_ENV=1\n"})
    assert refused(run, "failed", "perhaps only in the sandbox")


def test_a_test_that_may_not_open_a_port_names_the_sandbox(guarded, monkeypatch):
    monkeypatch.setenv("REBUT_SANDBOX", "landlock")
    run = guarded(UNITTEST, suite(sound="pass", serves="socket.create_server(('127.0.0.1', 0))"), BROKEN)
    if "There is no sandbox" in run.why:
        pytest.skip("Landlock does not work here.")
    assert refused(run, "not_run", "open a port")


@pytest.mark.parametrize("command", [PYTEST, UNITTEST])
def test_a_suite_that_skips_every_test_allows_no_pass(guarded, command):
    run = guarded(command, suite("unittest.skip('Not built.')", only="pass"), BROKEN)
    assert refused(run, "not_run", "Every test was skipped")


def test_a_suite_with_no_test_allows_no_pass(guarded):
    assert not guarded(UNITTEST, {}, BROKEN).allows_pass


@pytest.mark.slow
def test_a_change_that_makes_a_test_skip_itself_fails(guarded):
    optional = {"test_tax.py": "import pytest\ntax = pytest.importorskip('tax')\ndef test_rate(): pass\n"}
    base = suite(sound="pass") | optional | {"tax.py": ""}
    assert refused(guarded(PYTEST, base, {"tax.py": "import absent\n"}), "failed", "now skipped: test_tax.py")


def test_a_file_whose_tests_are_skipped_is_not_depended_on(guarded):
    base = suite("unittest.skip('Not built.')", sound="assert shop.RATE", fast="pass") | {
        "fast.c": "int a;\n"
    }
    run = guarded(PYTEST, base, BROKEN | {"fast.c": "int b;\n"}, scope=("fast.c", "shop.py"))
    assert (run.allows_pass, run.skipped, run.depends_on) == (True, 1, ("shop.py",))


def test_files_that_there_is_no_time_to_blank_are_named(guarded, monkeypatch):
    monkeypatch.setattr(guards, "blanking_seconds", lambda _: 0)
    run = guarded("grep -q RATE shop.py", {}, BROKEN, scope=("shop.py",))
    assert (run.depends_on, run.untried) == ((), ("shop.py",))


@pytest.mark.parametrize("command", [f"{PYTEST} | cat", f"{UNITTEST} 2>&1 | cat"])
@pytest.mark.slow
def test_a_pipe_does_not_hide_a_failing_test(guarded, command):
    assert refused(guarded(command, suite(rate="assert shop.RATE == 1"), BROKEN), "failed", "1 of its tests")


LATER_STEP = "grep -q 1 shop.py"


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("bash -e check.sh", {"check.sh": f"{PYTEST}\n{LATER_STEP}\n"}),
        ("make", {"Makefile": f"check:\n\t{UNITTEST}\n\t@{LATER_STEP}\n"}),
    ],
)
@pytest.mark.slow
def test_an_old_failure_hides_no_later_step_of_a_script(guarded, command, files):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"{command} is not installed.")
    base = suite(sound="pass", old=OLD) | files
    assert refused(guarded(command, base, BROKEN), "failed", "accounts for the whole failure")
    assert guarded(command, base, HARMLESS).excused


def test_the_junit_files_of_another_runner_name_its_failures(guarded):
    cases = '<testcase classname="a.Shop" name="sums"/>'
    cases += '<testcase classname="a.Shop" name="rate"><failure/></testcase>'
    folder = "target/surefire-reports"
    command = f"mkdir -p {folder}; echo '<testsuite>{cases}</testsuite>' > {folder}/TEST-a.xml; exit 1"
    run = guarded(command, {}, BROKEN)
    assert (run.failures, run.allows_pass) == (("a.Shop::rate",), False)


def test_files_are_laid_over_the_tree_and_not_over_the_base(guarded):
    run = guarded(UNITTEST, suite(sound="pass", rate="assert shop.RATE == 1"), {}, files=BROKEN)
    assert refused(run, "failed", "It passes on the base")


def test_a_run_that_the_first_release_stored_still_reads():
    stored = {
        "guard": {"name": "t", "commands": ["t"], "blocking": True},
        "result": "failed",
        "exercises": False,
    }
    assert GuardRun.model_validate(stored | {"failures": ["a"], "preexisting": ["a"]}).allows_pass
