import pytest

from rebut.core.access import Access
from rebut.sandbox import find_sandbox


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
async def workspaces(code):
    """Gives a workspace on `code` for an access."""
    sandbox = await find_sandbox(code)

    def workspace(access=Access.READ):
        if access == Access.RUN and not sandbox.can_run:
            pytest.skip("There is no sandbox here.")
        return sandbox.workspace(access)

    yield workspace
    sandbox.close()
