import asyncio

import pytest
from support.model_server import ModelServer

from rebut.core.steps import Access
from rebut.sandbox import find_sandbox, survey


@pytest.fixture
def code(tmp_path):
    """A small project, with a secret in it and a private file beside it."""
    root = tmp_path / "code"
    (root / "src").mkdir(parents=True)
    (root / "src/pay.py").write_text("def pay(amount):\n    return amount * 2\n")
    (root / "notes.md").write_text("# Notes\n\nPay twice.\n")
    (root / ".env").write_text("PASSWORD=swordfish\n")
    (tmp_path / "outside.txt").write_text("swordfish\n")
    return root


@pytest.fixture
def server(monkeypatch):
    """A scripted model that `openai:MODEL` reaches."""
    with ModelServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


@pytest.fixture
def needs_sandbox(tmp_path):
    def needs_sandbox(name=None):
        """Skips the test without that sandbox; with no name, without any."""
        if not any(probe.works and name in (None, probe.name) for probe in asyncio.run(survey(tmp_path))):
            pytest.skip(f"This needs {name or 'a sandbox'}, which does not work here.")

    return needs_sandbox


@pytest.fixture
async def workspaces(code):
    """Gives a workspace on `code` for an access."""
    sandbox = await find_sandbox(code)

    def workspace(access=Access.READ):
        if access == Access.RUN and not sandbox.can_run:
            pytest.skip("There is no sandbox here.")
        return sandbox.workspace(access)

    yield workspace
    sandbox.close()
