"""Secrets in less usual places. Every one here is made up, in a scratch home folder."""

import shlex

import pytest
from support.checkouts import commit, contents, repository, write

from rebut.checks.scope import read_scope
from rebut.core.scope import ReadScope
from rebut.core.steps import Access
from rebut.git.frozen import Trees
from rebut.sandbox import Program


def secrets(folder, paths):
    write(folder, dict.fromkeys(paths, "hunter2"))
    return [folder / path for path in paths]


def cat(*paths):
    return shlex.join(["cat", *map(str, paths)]) + " 2>/dev/null"


async def test_profiles_histories_and_browsers_are_hidden(view, home, monkeypatch):
    moved = {"ZDOTDIR": "z", "XDG_DATA_HOME": "data", "XDG_CONFIG_HOME": "config", "HISTFILE": "typed"}
    for name, place in moved.items():
        monkeypatch.setenv(name, str(home / place))
    paths = [
        *(".zprofile", ".zlogin", ".zshrc.local", ".bash_login", ".bashrc~", ".tcshrc", ".kshrc", ".profile"),
        *(".zsh_sessions/1.history", ".python_history", ".psql_history", ".histfile", ".Rhistory"),
        *(".config/fish/config.fish", ".local/share/fish/fish_history", ".config/BraveSoftware/Cookies"),
        *("snap/firefox/common/logins", "Library/Application Support/Microsoft Edge/Cookies"),
        *("z/.zshenv", "data/atuin/history.db", "config/nushell/env.nu", "typed"),
    ]
    write(home, {".shellcheckrc": "settings"})
    assert (await view.run(cat(*secrets(home, paths), home / ".shellcheckrc"))).output == "settings"


@pytest.mark.parametrize(("access", "frozen"), [(Access.READ, False), (Access.RUN, True)])
async def test_a_secret_made_between_turns_is_hidden(sandbox, root, access, frozen):
    write(root, {"docs/plan.md": "plan"})
    seat = sandbox.workspace(access, Trees(root).freeze() if frozen else None)
    program = Program(["cat", "docs/plan.md", str(root / "docs/.env")])
    await seat.launch(program)
    secrets(root, ["docs/.env"])
    assert (await seat.launch(program)).stdout == "plan"


@pytest.mark.parametrize("access", [Access.RUN, Access.WRITE])
@pytest.mark.parametrize("linked", [False, True])
async def test_secrets_left_in_dependencies_are_hidden_but_not_certificates(sandbox, root, access, linked):
    if linked:
        (root / ".venv").symlink_to(write(root.with_name("elsewhere"), {"pyvenv.cfg": ""}))
    paths = [".venv/.env", "node_modules/.npmrc", "node_modules/mine/.env", "node_modules/@me/mine/id_rsa"]
    write(root, {".venv/ssl/cacert.pem": "certificates"})
    script = cat(*paths, *secrets(root, paths), ".venv/ssl/cacert.pem")
    assert (await sandbox.workspace(access).run(script)).output == "certificates"


@pytest.mark.parametrize("place", ["", "dotfiles"])
async def test_a_project_that_holds_the_users_credentials_gives_none_away(sandbox_for, home, place):
    root, names = repository(home / place, {"plan.md": "plan"}), [".bashrc", ".m2/settings.xml"]
    secrets(root, names)
    if place:
        (home / ".bashrc").symlink_to(root / ".bashrc")
        (home / ".m2").symlink_to(root / ".m2")
    trees, sandbox = Trees(root), await sandbox_for(root)
    assert "hunter2" not in trees.diff(trees.head(), trees.freeze())
    assert "hunter2" not in repr(read_scope(trees, ReadScope(tree=trees.freeze(), base=None, paths=())))
    for access in (Access.RUN, Access.WRITE):
        assert (await sandbox.workspace(access).run(cat(*names, "plan.md"))).output == "plan"
    before = contents(root)
    await sandbox.workspace(Access.WRITE).run("echo x > .bashrc; mkdir -p .m2; echo x > .m2/settings.xml")
    assert contents(root) == before


async def test_a_secret_is_not_brought_out_by_renaming_its_folder(sandbox, root):
    (secret,) = secrets(root, ["deploy/.docker/config.json"])
    seat = sandbox.workspace(Access.WRITE)
    await seat.run("mv deploy/.docker deploy/docker; mkdir -p deploy/.docker; echo new > deploy/.docker/file")
    assert "hunter2" not in (await seat.run("cat deploy/*/config.json")).output
    assert (secret.read_text(), secret.with_name("file").read_text()) == ("hunter2", "new\n")


async def test_a_secret_in_a_protected_folder_does_not_open_that_folder(sandbox, root):
    secrets(root, [".ratchet/.docker/config.json"])
    before = contents(root)
    await sandbox.workspace(Access.WRITE).run("echo x > .ratchet/new; echo x > .ratchet/.docker/new")
    assert contents(root) == before


async def test_a_key_that_is_committed_for_tests_is_there_and_no_other(view_with, root):
    commit(root, {"testdata/key.pem": "for tests", "tests/edited.key": "old", "tests/.env": "hunter2"})
    write(root, {"tests/edited.key": "hunter2", "tests/new.pem": "hunter2"})
    done = await (await view_with()).run("cat testdata/* tests/* tests/.env lib/tls.key 2>/dev/null")
    assert done.output == "for tests"
