"""A worker: it takes jobs, says that it lives, and hands on the jobs of workers that have fallen silent."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import closing

from rebut.errors import InputError
from rebut.sandbox import find_sandbox
from rebut.team.jobs import Work
from rebut.team.postgres.database import Database
from rebut.team.postgres.listener import NEW_JOB
from rebut.team.postgres.queue import DEBATES, TURNS, Queue
from rebut.team.projects import Projects
from rebut.team.slots import Slots

_LONGEST_BEAT = 2.0


class Worker:
    """It runs up to `concurrency` debates, and checks as many open seats' turns, each in a thread."""

    def __init__(
        self, database: Database, concurrency: int, takeover: float, say: Callable[[str], None]
    ) -> None:
        self._database, self._concurrency, self._takeover, self._say = database, concurrency, takeover, say
        self._projects = Projects(database)
        with closing(asyncio.run(find_sandbox(empty := self._projects.scratch.new()))) as sandbox:
            if not sandbox.can_run:
                raise InputError(
                    "A worker runs other people's code, so it needs a sandbox, and none works here. "
                    "Run `rebut doctor` to see why."
                )
        self._slots = Slots(empty)
        names = self._slots.announce(database, say)
        self._queue = Queue(database)
        self._running: dict[int, Work] = {}
        self._news, self._draining = threading.Event(), threading.Event()
        say(f"Ready for {concurrency} debates at a time, in {sandbox.name}. Slots: {', '.join(names)}.")

    def drain(self) -> None:
        """Let the turns under way finish, leave their debates to other workers, and end `run`."""
        self._draining.set()

    def run(self) -> None:
        next_beat = 0.0
        with self._database.listener.calling(NEW_JOB, self._news.set):
            while self._running or not self._draining.is_set():
                self._news.clear()
                if time.monotonic() >= next_beat:
                    self._beat()
                    next_beat = time.monotonic() + min(_LONGEST_BEAT, self._takeover / 5)
                if not self._take_job():
                    self._news.wait(next_beat - time.monotonic())
        self._queue.leave()

    def _beat(self) -> None:
        running = dict(self._running)
        own = {job.id: job for job in self._queue.beat()}
        for id in running.keys() - own:
            running[id].lost.set()
        # Its thread has crashed, or the answer to fetching it was lost on the way.
        for id in own.keys() - running:
            self._queue.hand_on(own[id], is_lost=True)
        for job in self._queue.stalled(self._takeover):
            self._say(f"{job.repository} {job.debate}: its worker has fallen silent, so it is queued again")
            self._queue.hand_on(job, is_lost=True)

    def _take_job(self) -> bool:
        busy = [work.job.queue for work in list(self._running.values())]
        free = [queue for queue in (DEBATES, TURNS) if busy.count(queue) < self._concurrency]
        if self._draining.is_set() or not free or not (job := self._queue.fetch(free)):
            return False
        work = Work(job, self._projects, self._queue, self._slots, self._draining, self._say)
        self._running[job.id] = work
        threading.Thread(target=self._do, args=[work], name=job.debate, daemon=True).start()
        return True

    def _do(self, work: Work) -> None:
        try:
            work.do()
        finally:
            del self._running[work.job.id]
            self._news.set()
