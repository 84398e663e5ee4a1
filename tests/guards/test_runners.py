"""Old failures and lost tests, in the runners that are asked for a report."""

import json
import os
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.ci

HARMLESS = {"notes.md": "Harmless.\n"}
IMPORTS = {
    "node --test": "const {test} = require('node:test');",
    "jest": "",
    "vitest run": "import {test} from 'vitest';",
}


@pytest.fixture(autouse=True)
def runners_of_ci(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(__file__).parents[2]}/.ci/downloads/runners/bin:{os.environ['PATH']}")


def needs(command):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"{command} is not installed.")


def go(rate="return 1"):
    tests = 'func TestSound(t *testing.T) {}\nfunc TestOld(t *testing.T) { t.Error("old") }\n'
    return {
        "go.mod": "module shop\n",
        "shop.go": f'package shop\nimport "log"\nvar _ = log.Fatal\nfunc Rate() int {{ {rate} }}\n',
        "shop_test.go": f'package shop\nimport "testing"\n{tests}func TestRate(t *testing.T) {{ Rate() }}\n',
    }


def javascript(script, *tests):
    head = IMPORTS[script.partition(" &&")[0]]
    return {
        "package.json": json.dumps({"scripts": {"test": script}}),
        "a.test.js": "\n".join([head, "test('sound', () => {});", *tests]),
    }


FATAL, OLD = 'log.Fatal("no"); return 1', "test('old (1)', () => { throw new Error('old') });"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("base", "change", "excused"),
    [(go(), HARMLESS, True), (go(), go(FATAL), False), (go(FATAL), HARMLESS, False)],
)
def test_an_old_failure_in_go_is_excused_unless_the_run_was_cut_short(guarded, base, change, excused):
    needs("go")
    run = guarded("go test ./...", base, change)
    assert (run.allows_pass, "shop::TestOld" in run.failures) == (excused, True), run.why
    assert "--- FAIL: TestOld" in run.output


@pytest.mark.parametrize("runner", IMPORTS)
def test_an_old_failure_behind_an_npm_script_is_excused(guarded, runner):
    needs(runner)
    run = guarded("npm test", javascript(runner, OLD), HARMLESS)
    assert (run.excused, run.failures) == (True, ("a.test.js::old (1)",)), run.why + run.output


@pytest.mark.parametrize(
    "base",
    [
        javascript("node --test && true", OLD),
        javascript("node --test", OLD) | {"b.test.js": "throw 1"},
    ],
)
def test_a_script_of_two_steps_or_a_file_that_does_not_load_excuses_nothing(guarded, base):
    needs("node")
    assert not guarded("npm test", base, HARMLESS).allows_pass


@pytest.mark.parametrize("runner", IMPORTS)
def test_a_skipped_test_is_lost(guarded, runner):
    needs(runner)
    base, change = (javascript(runner, f"{call}('rate', () => {{}});") for call in ("test", "test.skip"))
    run = guarded(runner, base, change)
    assert [(test.name, test.how) for test in run.lost] == [("a.test.js::rate", "skipped")], run.output


def test_a_stray_only_fails_in_vitest(guarded):
    needs("vitest")
    change = javascript("vitest run", "test.only('rate', () => {});")
    assert guarded("vitest run", javascript("vitest run"), change).result == "failed"
