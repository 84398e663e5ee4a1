import sys

import pytest
from support.checkouts import repository, write

from rebut.core.steps import Access
from rebut.git.frozen import Trees
from rebut.sandbox import RunSettings, find_sandbox

LINUX = [
    "bubblewrap",
    *(pytest.param(name, marks=pytest.mark.slow) for name in ("bubblewrap-copy", "landlock")),
]


@pytest.fixture(autouse=True)
def home(home, tmp_path, monkeypatch):
    folder = write(
        tmp_path / "home", {".ssh/id_ed25519": "hunter2", ".gitconfig": "[user]\nname=A\nemail=a@b\n"}
    )
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.delenv("XDG_CONFIG_HOME")
    return folder


@pytest.fixture
def root(tmp_path):
    files = {"a.py": "VALUE = 1\n", "lib/b.py": "two\n", ".gitignore": ".venv\nnode_modules\n.env\n"}
    folder = repository(tmp_path / "my project", files)
    return write(folder, {"draft.py": "uncommitted\n", ".env": "hunter2", "lib/tls.key": "hunter2"})


@pytest.fixture(params=["seatbelt"] if sys.platform == "darwin" else LINUX)
async def sandbox_for(request, monkeypatch):
    """Opens each real sandbox in turn, on a folder and with the run settings of the test's choice."""
    monkeypatch.setenv("REBUT_SANDBOX", request.param)
    opened = []

    async def open_sandbox(folder, **settings):
        opened.append(await find_sandbox(folder, settings=RunSettings(**settings)))
        if not opened[-1].can_run:
            pytest.skip(f"{request.param} does not work on this machine")
        return opened[-1]

    yield open_sandbox
    for sandbox in opened:
        sandbox.close()


@pytest.fixture
async def sandbox(sandbox_for, root):
    return await sandbox_for(root)


@pytest.fixture
def view(sandbox, root):
    return sandbox.workspace(Access.RUN, Trees(root).freeze())


@pytest.fixture
def view_with(sandbox_for, root):
    """A view of the project as it is when called, under these run settings."""

    async def open_view(**settings):
        return (await sandbox_for(root, **settings)).workspace(Access.RUN, Trees(root).freeze())

    return open_view
