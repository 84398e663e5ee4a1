"""A guard runs on the tree's own packages, LFS files and submodules, or not at all."""

import hashlib
import sys

import pytest
from support.checkouts import commit, git, repository, write

from rebut.git.frozen import Trees

INSTALLED = {
    ".venv/pyvenv.cfg": "",
    ".venv/lib/python3/site-packages/my_lib-2.0.dist-info/METADATA": "",
    "node_modules/lib/package.json": '{"version": "2.0.0"}',
}
IGNORE = {".gitignore": ".venv\nnode_modules\n"}
# The project's own version is OWN, and that of its dependency LIB.
FILES = {
    "requirements.txt": "# OWN\nMy-Lib==LIB.0\n",
    "pyproject.toml": '[project]\nversion = "OWN"\ndependencies = ["my-lib>=LIB"]\n[tool.x]\nrequire = OWN',
    "setup.py": 'NEEDS = ["my-lib==LIB.0"]\nsetup(version="OWN", install_requires=NEEDS)',
    "setup.cfg": "[metadata]\nversion = OWN\n[options]\ninstall_requires =\n  my-lib==LIB.0\n",
    "uv.lock": '[[package]]\nname = "my-lib"\nversion = "LIB.0"\n'
    '[[package]]\nname = "shop"\nversion = "OWN"\nsource = {editable = "."}',
    "package.json": '{"version": "OWN", "dependencies": {"lib": "^LIB.0.0"}}',
    "package-lock.json": '{"packages": {"": {"version": "OWN"}, "node_modules/lib": {"version": "LIB.0.0"}}}',
}


@pytest.mark.parametrize("name", FILES)
def test_only_a_dependency_that_is_not_installed_holds_a_guard_up(guarded, name):
    def file(own, lib):
        return {name: FILES[name].replace("OWN", own).replace("LIB", lib)}

    assert guarded("true", IGNORE | file("1", "9"), INSTALLED | file("2", "9")).result == "passed"
    assert guarded("true", file("1", "1"), file("1", "2")).result == "passed"
    run = guarded("true", file("1", "2"), file("1", "3"))
    assert (run.result, name in run.why, "--allow install" in run.why) == ("not_run", True, True)


def test_a_bump_is_installed_where_that_is_allowed(guarded, tmp_path, monkeypatch):
    monkeypatch.setenv("REBUT_CACHE_DIR", str(tmp_path / "cache"))
    settings = {"install": "mkdir node_modules; cp requirements.txt node_modules", "allowed": {"install"}}
    base, change = ({"requirements.txt": f"lib=={version}\n"} for version in (1, 2))
    run = guarded("grep -q 1 node_modules/*", base, change, settings=settings)
    assert (run.result, "It passes on the base" in run.why) == ("failed", True)


def test_nothing_is_excused_by_a_base_that_ran_on_the_new_packages(guarded):
    tests = "import unittest\nclass T(unittest.TestCase):\n def test_a(s): pass\n def test_b(s): s.fail()\n"
    base = IGNORE | {"requirements.txt": "my-lib==1.0\n", "test_a.py": tests}
    run = guarded(f"{sys.executable} -m unittest", base, INSTALLED | {"requirements.txt": "my-lib==2.0\n"})
    assert (run.allows_pass, "its own files and packages" in run.why) == (False, True)


def test_a_guard_gets_the_content_of_an_lfs_file(project, judged):
    digest = hashlib.sha256(b"content").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize 7\n"
    tree = Trees(repository(project, {"data.bin": pointer})).head()
    run = judged("grep -x content data.bin", tree, None)
    assert (run.result, "git lfs pull" in run.why) == ("not_run", True)
    write(project, {f".git/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}": "content"})
    assert judged("cat data.bin", tree, None).output == "content"


def test_each_side_gets_its_own_commit_of_a_submodule(project, judged, tmp_path):
    git(repository(project), "submodule", "add", str(repository(tmp_path / "lib", {"a/rate": "1"})), "sub")
    commit(project, {})
    commit(project / "sub", {"a/rate": "2"})
    tree, base = Trees(project).freeze(), Trees(project).head()
    assert "It passes on the base" in judged("grep -q 1 sub/a/rate", tree, base).why
    git(project, "submodule", "deinit", "--force", "sub")
    run = judged("true", tree, base)
    assert (run.result, "git submodule update" in run.why) == ("not_run", True)


def test_a_submodule_that_is_not_checked_out_holds_up_only_a_guard_that_fails(project, judged, tmp_path):
    git(repository(project), "submodule", "add", str(repository(tmp_path / "lib", {"a/rate": "1"})), "sub")
    commit(project, {})
    git(project, "submodule", "deinit", "--force", "sub")
    base = Trees(project).head()
    commit(project, {"notes.md": "News.\n"})
    tree = Trees(project).head()
    assert [judged(line, tree, base).result for line in ("true", "cat sub/a/rate")] == ["passed", "not_run"]
