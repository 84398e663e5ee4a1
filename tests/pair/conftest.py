import pytest
from support import pairs


@pytest.fixture
def shop(project):
    return pairs.shop(project)
