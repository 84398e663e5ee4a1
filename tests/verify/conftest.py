import pytest
from support.checkouts import repository
from support.reviews import BUGGY


@pytest.fixture(autouse=True)
def shop(project):
    """Every test here has a repository whose one file holds one bug."""
    return repository(project, {"shop.py": BUGGY})
