"""`pytest tests/faults --full --seed N` runs these at full size."""

import multiprocessing
import random

import pytest


@pytest.fixture
def size(request):
    return lambda quick, full: full if request.config.getoption("--full") else quick


@pytest.fixture
def dice(request):
    return random.Random(f"{request.config.getoption('--seed')} {request.node.name}")


@pytest.fixture
def forks():
    """A fork starts with everything imported, so that its time is spent in the engine."""
    yield multiprocessing.get_context("fork")
    for child in multiprocessing.active_children():
        child.kill()
