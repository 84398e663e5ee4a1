"""`rebut init`."""

import json
import socket
import tomllib

import pytest
from support.checkouts import repository, write
from support.command import rebut

from rebut.setup import init

WORKSPACE = {
    "package.json": '{"scripts": {"test": "echo \\"Error: no test specified\\""}}',
    "pnpm-workspace.yaml": "",
    "pnpm-lock.yaml": "",
    "packages/a/package.json": json.dumps({"scripts": {"build": "tsc", "test": "vitest"}}),
}


@pytest.mark.parametrize(
    ("files", "guards", "run"),
    [
        (
            {"go.mod": "", "Cargo.toml": "[workspace]"},
            ["go test ./...", "cargo test --workspace"],
            {"install": "cargo fetch"},
        ),
        (
            WORKSPACE,
            ["pnpm -r run test"],
            {"install": "pnpm install --frozen-lockfile", "build": "pnpm -r run build"},
        ),
        ({"tests/test_a.py": "import unittest"}, ["python -m unittest discover -s tests"], None),
        (
            {
                "setup.py": "ext_modules = os.environ['REQUIRE_EXT']",
                "test_a.py": "",
                "package.json": "not JSON",
            },
            ["python -m pytest"],
            {"build": "REQUIRE_EXT=1 python setup.py build_ext --inplace"},
        ),
        ({"Makefile": "check: all\n"}, ["make check"], None),
    ],
)
def test_the_projects_commands_are_detected(project, files, guards, run):
    init(root=repository(project, files), run=False)
    written = tomllib.loads((project / "rebut.toml").read_text())
    assert (written["guards"], written.get("run")) == (guards, run)


def test_what_the_user_wrote_is_kept(project):
    own = '# Ours\n[run]\nbuild = "make"\n'
    repository(project, {"Cargo.toml": "", "rebut.toml": own})
    for _ in range(2):
        init(root=project, run=False)
        assert (project / "rebut.toml").read_text() == f'guards = ["cargo test"]\n{own}'


def test_a_project_without_tests_is_told_what_to_write(project):
    done = rebut("init", cwd=repository(project, {"notes.md": ""}))
    assert (done.status, (project / "rebut.toml").exists()) == (0, False)
    assert "guards = " in done.out


def why(project, guard):
    write(project, {"rebut.toml": f"guards = {json.dumps(guard)}"})
    [compared] = init(root=project).guards
    assert (compared.outside.ok, compared.inside.ok, compared.same) == (True, False, False)
    return compared.why


def test_a_missing_variable_is_found_by_trial(project, monkeypatch):
    for name in ("SHOP_URL", "SHOP_KEY", "OTHER"):
        monkeypatch.setenv(name, "set")
    assert "It needs SHOP_URL from your environment" in why(repository(project), '[ -n "$SHOP_URL" ]')


def test_a_service_on_this_machine_is_found_by_trial(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        guard = f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert "--allow" in why(repository(project), guard)


@pytest.mark.parametrize(
    ("path", "said"), [("dist/a.js", "absent from runs: dist/"), (".env", "hidden from runs: .env")]
)
def test_a_file_that_runs_lack_is_named(project, path, said):
    write(repository(project, {".gitignore": "dist\n.env\n"}), {path: "x"})
    assert said in why(project, f"grep x {path}")


def test_two_failures_with_different_counts_are_not_the_same(project):
    write(repository(project, {".gitignore": "extra.t\n", "a.t": ""}), {"extra.t": ""})
    write(project, {"rebut.toml": 'guards = "echo $(ls *.t | wc -l) failed; false"'})
    assert not init(root=project).same


def test_a_difference_is_status_1_until_the_config_removes_it(project):
    write(repository(project, {".gitignore": "dist\n", "Makefile": "test:\n\tcat dist/a"}), {"dist/a": ""})
    done = rebut("init", cwd=project)
    assert done.status == 1
    assert "`make test`: outside, passes; inside, fails." in done.out
    write(project, {"rebut.toml": 'guards = "make test"\nrun.build = ["mkdir -p dist", "touch dist/a"]'})
    assert rebut("init", "--json", cwd=project).json["same"]
