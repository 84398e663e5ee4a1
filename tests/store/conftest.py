import pytest

from rebut.store.sqlite.backend import local_backend


@pytest.fixture(params=["sqlite"])
def connect(request, project):
    """Opens one more backend on the same store, as another process would. Its `root` is that process's."""
    opened = []

    def connect():
        opened.append(local_backend(project))
        return opened[-1]

    yield connect
    for backend in opened:
        backend.close()
