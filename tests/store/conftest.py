from contextlib import ExitStack

import pytest

from rebut.store.local import local_backend


@pytest.fixture(params=["sqlite", "postgres"])
def connect(request, project, tmp_path_factory):
    """Opens one more backend on the same store, as another process would.

    On Postgres, only the first is on the project's machine.
    """
    url = request.getfixturevalue("shared_database") if request.param == "postgres" else None
    repository, roots = tmp_path_factory.mktemp("repository").name, [project]

    def connect():
        if url:
            from rebut.team.postgres.backend import postgres_backend
            from rebut.team.postgres.database import Database

            root = roots.pop() if roots else tmp_path_factory.mktemp("elsewhere")
            backend = postgres_backend(stack.enter_context(Database(url)), repository, root)
        else:
            backend = local_backend(project)
        stack.callback(backend.close)
        return backend

    with ExitStack() as stack:
        yield connect


@pytest.fixture(scope="module")
def shared_database(postgres):
    return postgres.new_database()
