"""A team under random faults, with each worker in a network namespace of its own."""

import os
import shutil
import signal
import subprocess
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from datetime import datetime
from itertools import pairwise

import pytest
from support import reviews
from support.agents import Scripted
from support.checkouts import write
from support.command import eventually
from support.duels import PLAN
from support.postgres import Postgres
from support.team import Team, proves_the_bug

import rebut

pytestmark = pytest.mark.slow

WORKERS, CLIENTS = 4, 14
# In the range that is set aside for tests of networks.
SUBNET = f"198.18.{os.getpid() % 250}"
OUTAGE_SECONDS = 30
"""Longer than it takes to be taken over, so that the worker comes back to debates that it has lost."""
TAKEOVER_LIMIT = 45


def ip(command):
    return subprocess.run(["ip", *command.split()], capture_output=True).returncode == 0


@pytest.fixture
def hosts():
    """Namespaces on one bridge. Each has the name of its link, at the bridge's end."""
    bridge, names = f"rb{os.getpid()}", [f"rb{os.getpid()}-{n}" for n in range(WORKERS)]
    if not (shutil.which("ip") and ip(f"link add {bridge} type bridge")):
        pytest.skip("The team's fault run needs iproute2, and the right to make network namespaces.")
    try:
        steps = [f"address add {SUBNET}.1/24 dev {bridge}", f"link set {bridge} up"]
        for number, name in enumerate(names, 2):
            steps += [
                f"netns add {name}",
                f"link add {name} type veth peer name eth0 netns {name}",
                f"link set {name} master {bridge} up",
                f"-n {name} address add {SUBNET}.{number}/24 dev eth0",
                f"-n {name} link set eth0 up",
            ]
        assert all(map(ip, steps))
        yield names
    finally:
        for name in names:
            ip(f"link delete {name}")
            ip(f"netns delete {name}")
        ip(f"link delete {bridge}")


class Faults:
    """Each does its harm, and returns once that is repaired."""

    def __init__(self, team, postgres, hosts, dice):
        self.team, self.postgres, self.hosts, self.dice = team, postgres, hosts, dice
        self.workers = {host: self.start_worker(host) for host in hosts}

    def start_worker(self, host):
        return self.team.start_worker(within=["ip", "netns", "exec", host])

    def kill_a_worker(self):
        self.workers[host := self.dice.choice(self.hosts)].kill()
        self.workers[host] = self.start_worker(host)

    def kill_the_server(self):
        self.team.server.kill()
        self.team.server.wait()
        self.team.start_server()

    def freeze_a_worker(self):
        (worker := self.workers[self.dice.choice(self.hosts)]).send_signal(signal.SIGSTOP)
        time.sleep(OUTAGE_SECONDS)
        worker.send_signal(signal.SIGCONT)

    def cut_the_network(self):
        # Packets are dropped, with no error for the sender to notice.
        assert ip(f"link set {(host := self.dice.choice(self.hosts))} nomaster")
        time.sleep(OUTAGE_SECONDS)
        assert ip(f"link set {host} master {host.partition('-')[0]}")

    def restart_postgres(self):
        self.postgres.stop()
        time.sleep(self.dice.uniform(0, 3))
        self.postgres.start()

    def shuffled(self):
        kinds = [
            self.kill_a_worker,
            self.kill_the_server,
            self.freeze_a_worker,
            self.cut_the_network,
            self.restart_postgres,
        ]
        while True:
            yield from self.dice.sample(kinds, len(kinds))


def debate(folder, number, **options):
    """Each in a repository of its own. One in ten is a verify, whose proof runs in the sandbox."""
    root = write(folder / f"shop-{number}", {"plan.md": PLAN, "shop.py": reviews.BUGGY})
    if number % 10:
        return rebut.duel(root / "plan.md", root=root, **options)
    return rebut.verify(None, ["shop.py"], root=root, **options)


def course(result):
    turns = sorted((turn["phase"], turn["round"], turn["seat"]) for turn in result.transcript)
    standings = [finding["standing"] for finding in result.details.get("findings", ())]
    return result.outcome, result.reason, turns, standings, result.usage["calls"]


def test_every_debate_ends_as_an_undisturbed_one_does(hosts, tmp_path, monkeypatch, size, dice):
    count = size(30, 500)
    expected = [
        course(debate(tmp_path / "calm", number, agents=[Scripted(proves_the_bug)])) for number in (0, 1)
    ]
    moments = defaultdict(list)

    def answer(brief):
        moments[brief.debate].append(time.time())
        time.sleep(size(2, 0.5))
        return proves_the_bug(brief)

    def client(number):
        """A command that has never reached the server fails at once, and its user runs it again."""
        while True:
            try:
                return debate(tmp_path, number)
            except rebut.RebutError as error:
                assert "cannot be reached" in str(error) or "cannot reach" in str(error)
                time.sleep(1)

    with (
        Postgres(f"{SUBNET}.1") as postgres,
        Team(postgres.new_database(), tmp_path / "team", f"{SUBNET}.1") as team,
        ExitStack() as stack,
    ):
        clients = ThreadPoolExecutor(CLIENTS)
        stack.callback(clients.shutdown, cancel_futures=True)
        monkeypatch.setenv("REBUT_SERVER", team.url)
        monkeypatch.setenv("REBUT_TOKEN", team.token("ci"))
        team.answer = answer
        team.start_server()
        faults, done = Faults(team, postgres, hosts, dice).shuffled(), Counter()
        running = [clients.submit(client, number) for number in range(count)]
        while wait(running, dice.uniform(2, 8)).not_done or len(done) < 5:
            (fault := next(faults))()
            done[fault.__name__] += 1
            print(fault.__name__, sum(future.done() for future in running), flush=True)

        for number, future in enumerate(running):
            assert course(future.result()) == expected[bool(number % 10)], future.result().id
        assert team.rows("SELECT count(*) FROM rebut_debates") == [(count,)]
        eventually(lambda: not team.rows("SELECT id FROM procrastinate_jobs"))
        work = "SELECT id, body::json->>'at' FROM rebut_events JOIN rebut_debates ON debate = number"
        for id, at in team.rows(f"{work} WHERE kind IN ('TurnAccepted', 'Closed')"):
            moments[id].append(datetime.fromisoformat(at).timestamp())
        longest = max(b - a for times in moments.values() for a, b in pairwise(sorted(times)))
        turns = sum(future.result().turns for future in running)
        takeovers = team.output().count("fallen silent")
        print(f"{dict(done)}\n{turns} turns, {len(team.calls)} calls, {takeovers} jobs found stalled")
        print(f"The longest that a started debate stood still: {longest:.1f} s")
        assert "Traceback" not in team.output()
        assert longest < TAKEOVER_LIMIT
