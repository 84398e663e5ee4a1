"""The same routes behind a login."""

from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.testclient import TestClient
from support.pages import open_table

from rebut.commands.project import Project
from rebut.web.html import Visit
from rebut.web.site import Site


def test_a_stream_ends_when_its_reader_loses_access(project):
    open_table()
    allowed = [Visit(partial(Project, project), "shop", look_seconds=0)]

    def visit(_):
        if not allowed:
            raise HTTPException(401)
        return allowed.pop()

    client = TestClient(Starlette(routes=Site(visit).routes()))

    assert "Tabs or spaces?" in client.get("/events?task_id=table").text
    assert client.get("/events?task_id=table").status_code == 401
