"""A real Postgres of the test's own."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import pytest
from support.command import eventually

# The clean environment of a test no longer has the PATH that the run began with.
INITDB = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or shutil.which("initdb")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    """It listens on loopback and on `address`. Only a `durable` one waits for the disk."""

    def __init__(self, address="127.0.0.1", *, durable=False):
        if not INITDB or not find_spec("procrastinate"):
            pytest.skip("Team mode's tests need PostgreSQL (initdb) and the extra rebut[team].")
        self.address, self.port, self._durable, self._names = address, free_port(), durable, count()
        self._folder = Path(tempfile.mkdtemp(prefix="rebut-postgres-"))
        self._user = {}
        if os.getuid() == 0:  # Postgres refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)

    def __enter__(self):
        self._run("initdb", "--no-sync", "--auth=trust", "--username=rebut", "--encoding=UTF8").wait()
        with (self._folder / "pg_hba.conf").open("a") as rules:
            rules.write("host all all samenet trust\n")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        settings = {
            "listen_addresses": ",".join({"127.0.0.1", self.address}),
            "unix_socket_directories": "",
            "port": self.port,
            "fsync": "on" if self._durable else "off",
        }
        self._process = self._run("postgres", *(f"--{name}={value}" for name, value in settings.items()))
        eventually(self._answers)

    def stop(self):
        """As in a crash: with no checkpoint."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def new_database(self):
        name = f"team_{next(self._names)}"
        query(self._url("postgres"), f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://rebut@{self.address}:{self.port}/{name}"

    def _answers(self):
        import psycopg

        assert self._process.poll() is None, "Postgres has ended"
        try:
            return query(self._url("postgres"), "SELECT 1")
        except psycopg.OperationalError:
            return False

    def _run(self, program, *words):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        command = [Path(INITDB).resolve().with_name(program), "-D", self._folder, *words]
        return subprocess.Popen(command, cwd="/", env={"LANG": "C.UTF-8"}, **quiet, **self._user)


def query(url, statement, *values):
    import psycopg

    with psycopg.connect(url, autocommit=True) as db:
        cursor = db.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else []
