"""Who serves a project's page, on which port, and to whom."""

import json
import re
import signal
import socket
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.command import eventually, rebut, start
from support.pages import get, open_table, speak

from rebut.web.server import Page, card_url, port_of


@contextmanager
def watching(*words):
    with start("watch", *words, "--json") as process:
        try:
            yield process, json.loads(process.stdout.readline())
        finally:
            process.kill()


def test_a_project_keeps_its_port_and_is_left_untouched(project):
    foretold = card_url(project, "a@b")

    for _ in range(2):
        with Page(project) as page:
            assert (page.mode, page.url("a@b")) == ("own", foretold)
            assert "No debates here yet" in get(page.url()).text

    assert foretold == f"http://127.0.0.1:{page.port}/?task_id=a%40b"
    assert not list(project.iterdir())


def test_a_port_that_another_program_holds_is_given_up_for_good(project):
    taken = port_of(project)
    with socket.create_server(("127.0.0.1", taken)), Page(project) as moved:
        assert moved.port != taken
        assert get(moved.url()).status == 200

    with Page(project) as later:
        assert later.port == moved.port == port_of(project)


def test_a_second_process_reuses_the_server_and_takes_over_when_it_is_killed(project):
    open_table()
    with watching("tab") as (first, served), Page(project) as second:
        assert (served["mode"], second.mode) == ("own", "reuse")
        assert served["card_url"] == second.url("table")
        assert "Tabs or spaces?" in get(second.url("table")).text

        first.kill()

        eventually(lambda: second.mode == "own")
        assert "Tabs or spaces?" in get(served["card_url"]).text


def test_it_is_served_without_a_home_to_write_to(project, home):
    (home / ".local").write_text("not a folder")

    with Page(project) as page:
        assert get(card_url(project)).status == 200
        assert page.mode == "own"


def test_where_nothing_may_listen_the_page_is_off_and_says_why(project, monkeypatch):
    def refuse(address):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(socket, "create_server", refuse)

    with Page(project) as page:
        assert (page.mode, page.error) == ("off", "Cannot listen on 127.0.0.1: Operation not permitted.")


def test_a_page_that_nobody_opens_imports_no_web_server(project):
    source = "import sys\nfrom rebut.web.server import Page\nwith Page('.'): pass\nprint(*sys.modules)"

    imported = subprocess.check_output([sys.executable, "-c", source], text=True).split()

    assert not {"uvicorn", "starlette", "jinja2", "pydantic", "asyncio"} & set(imported)


def test_watch_stops_cleanly_on_ctrl_c(project):
    with watching() as (process, served):
        get(served["card_url"])
        process.send_signal(signal.SIGINT)

        assert process.communicate() == ("", "")
        assert process.returncode == 0


def test_watch_refuses_an_unknown_debate(project):
    ran = rebut("watch", "nothing")

    assert ran.status == 2
    assert "There is no debate 'nothing'" in ran.err


@pytest.mark.parametrize("route", ["", "events", "record"])
def test_a_foreign_host_is_refused_and_nothing_takes_a_write(page, route):
    url = f"{page.url()}{route}?task_id={open_table()}"

    assert get(url, Host="elsewhere.example").status == 400
    assert get(url, Host=f"127.0.0.1.elsewhere.example:{page.port}").status == 400
    assert {get(url, method).status for method in ("POST", "PUT", "DELETE")} == {405}


def test_a_forwarded_port_is_served_under_a_policy_that_loads_nothing(page):
    got = get(page.url(), Host="localhost:8080")

    assert got.status == 200
    assert got.headers["Content-Security-Policy"].startswith("default-src 'none'")


def test_only_the_files_of_a_record_are_served(page, project):
    (project / "notes.txt").write_text("private")
    open_table(seats=["ann"], rounds=1)
    speak("ann", "<b>Tabs.</b>")
    record = f"{page.url()}record?task_id=table&file="

    turns = get(f"{record}events.jsonl")

    assert json.loads(turns.text)["content"] == "<b>Tabs.</b>"
    assert turns.headers["Content-Type"].startswith("text/plain")
    for name in ("../../../notes.txt", project / "notes.txt", "../../log.db", "", "%00"):
        assert get(f"{record}{name}").status == 404
    assert get(f"{page.url()}notes.txt").status == 404


@pytest.mark.parametrize("id", ["nothing", "../..", "<b>", "\0"])
def test_an_unknown_debate_is_explained(page, id):
    got = get(page.url(id))

    assert got.status == 404
    assert "There is no debate" in got.text
    assert "<b>" not in got.text


def test_a_damaged_log_is_explained(page, project):
    (project / ".rebut").mkdir()
    (project / ".rebut/log.db").write_text("not a database, " * 100)

    got = get(page.url())

    assert got.status == 500
    assert "is damaged" in got.text


def test_every_debate_that_the_last_release_stored_has_a_row_and_a_card(page, project):
    with tarfile.open(Path(__file__).parents[1] / "stored/release-0.1.0.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "tar_filter", None)
        archive.extractall(project)

    ids = re.findall('id="debate-([^"]+)', get(page.url()).text)

    assert set(ids) == {it["id"] for it in json.loads((project / ".rebut/shown.json").read_text()).values()}
    assert {id: get(page.url(id)).status for id in ids} == dict.fromkeys(ids, 200)
