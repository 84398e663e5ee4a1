import pytest
from support import pairs


@pytest.fixture
def shop(project):
    return pairs.shop(project)


@pytest.fixture(autouse=True)
def one_repeat(monkeypatch):
    """No reproduction here is flaky."""
    monkeypatch.setattr("rebut.checks.runs._MOST_REPEATS", 1)
