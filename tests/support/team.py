"""A whole team as real processes. Its workers' agent asks this process for each answer."""

import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from support import debates, reviews
from support.agents import program
from support.command import REBUT, eventually
from support.postgres import free_port, query

# Read now: each test gets a clean environment of its own, and a team outlives a test.
_PROGRAMS = {str(Path(found).parent) for found in map(shutil.which, ("git", "bwrap", "sh")) if found}

AGENT = """
import socket
with socket.create_connection({address!r}) as link:
    link.sendall(json.dumps(brief).encode() + b"\\n")
    print(link.makefile().read())
"""


def usual_answer(brief):
    return debates.answer(brief, None)


def proves_the_bug(brief):
    if brief.phase == "evaluate":
        return (
            reviews.raises(reviews.finding(reviews.REPRODUCTION)) if brief.seat == "con" else reviews.NOTHING
        )
    return reviews.responds("agree") if brief.phase == "challenge" else usual_answer(brief)


class Team(ExitStack):
    """`answer` gives each turn, and `calls` lists the briefs that it was asked."""

    def __init__(self, database, folder, address="127.0.0.1"):
        super().__init__()
        self.database, self.folder, self.address, self.port = database, folder, address, free_port()
        self.url = f"http://{address}:{self.port}"
        self.answer, self.calls, self.workers = usual_answer, [], []
        (folder / "rebut").mkdir(parents=True)
        self.agent = program(folder, AGENT.format(address=self._answer_calls()))
        self.configure(f'agents = "house"\n[slots]\nhouse = {json.dumps(self.agent)}\n')
        path = os.pathsep.join([str(Path(sys.executable).parent), *sorted(_PROGRAMS)])
        self.env = {"HOME": str(folder), "XDG_CONFIG_HOME": str(folder), "PATH": path, "LANG": "C.UTF-8"}

    def configure(self, text):
        """The workers' own rebut.toml."""
        (self.folder / "rebut/rebut.toml").write_text(text)

    def token(self, name, scopes=("read", "submit", "decide", "seat:*"), repositories=("*",)):
        from rebut.team.database import Database
        from rebut.team.tokens import Tokens

        with Database(self.database) as database:
            return Tokens(database).create(name, list(repositories), list(scopes))

    def start_server(self, *flags):
        self.server = self._start("Serving", "serve", "--host", self.address, "--port", self.port, *flags)
        return self.server

    def start_worker(self, *flags, within=(), wait=True):
        self.workers.append(self._start("Ready" if wait else "", "worker", *flags, within=within))
        return self.workers[-1]

    def rows(self, statement, *values):
        return query(self.database, statement, *values)

    def request(self, method, path, token=None, body=None, **headers):
        """The status, and the answer as JSON or text."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        try:
            response = urlopen(Request(self.url + path, data, headers, method=method))
        except HTTPError as refusal:
            response = refusal
        with response:
            text = response.read().decode(errors="replace")
            return response.status, json.loads(text) if "json" in response.headers["Content-Type"] else text

    def output(self):
        return "".join(log.read_text() for log in sorted(self.folder.glob("*.log")))

    def _start(self, ready, *words, within=()):
        log = self.folder / f"{len(list(self.folder.glob('*.log'))):04}.log"
        command = [*within, REBUT, *map(str, words), "--database", self.database]
        with log.open("w") as out:
            process = subprocess.Popen(command, env=self.env, cwd=self.folder, stdout=out, stderr=out)
        self.callback(lambda: (process.kill(), process.wait()))
        eventually(lambda: ready in log.read_text() or process.poll() is not None)
        assert ready in log.read_text(), log.read_text()
        return process

    def _answer_calls(self):
        team = self

        class Call(StreamRequestHandler):
            def handle(self):
                with suppress(OSError, ValueError):  # The agent was killed.
                    team.calls.append(brief := SimpleNamespace(**json.loads(self.rfile.readline())))
                    self.wfile.write(json.dumps(team.answer(brief)).encode())

        class Calls(ThreadingTCPServer):
            daemon_threads, request_queue_size = True, 256

        calls = self.enter_context(Calls((self.address, 0), Call))
        threading.Thread(target=calls.serve_forever, args=[0.05], daemon=True).start()
        self.callback(calls.shutdown)
        return calls.server_address


class Gate:
    """An `answer` that holds back the calls that `picks` chooses, until it is opened."""

    def __init__(self, picks=lambda brief: True):
        self.picks, self.held, self.open = picks, [], threading.Event()

    def __call__(self, brief):
        if self.picks(brief) and not self.open.is_set():
            self.held.append(brief)
            self.open.wait(300)
        return usual_answer(brief)


def use(monkeypatch, team, token, repository):
    for name, value in {"SERVER": team.url, "TOKEN": token, "REPOSITORY": repository}.items():
        monkeypatch.setenv(f"REBUT_{name}", value)
