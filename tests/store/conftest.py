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
            from rebut.team.database import Database
            from rebut.team.store import PostgresLog

            root = roots.pop() if roots else tmp_path_factory.mktemp("elsewhere")
            backend = PostgresLog(stack.enter_context(Database(url)), repository).backend(root)
        else:
            backend = local_backend(project)
        stack.callback(backend.close)
        return backend

    with ExitStack() as stack:
        yield connect


@pytest.fixture(scope="module")
def shared_database(postgres):
    return postgres.new_database()
