"""A team's repositories, as the server and the workers open them."""

import asyncio
from collections.abc import Mapping
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

from rebut import config
from rebut.commands.project import Project
from rebut.core.debate import Debate
from rebut.engine.journal import Journal, use_clock
from rebut.engine.mailbox import Mailbox
from rebut.engine.result import Listing
from rebut.errors import InputError
from rebut.formats import FORMATS
from rebut.sandbox import Sandbox, find_sandbox
from rebut.sandbox.scratch import Scratch
from rebut.store.protocols import Summary
from rebut.team.postgres.backend import postgres_backend
from rebut.team.postgres.database import Database
from rebut.team.postgres.log import PostgresLog
from rebut.team.postgres.queue import Job

_IDS_OFFERED = 9


class _TeamMailbox(Mailbox):
    async def _find_sandbox(self, debate: Debate) -> Sandbox:
        """With no checkout here, `[run]` comes from the frozen code even in a debate that has no base."""
        settings = (await asyncio.to_thread(config.load, self.root, debate.config_tree or debate.tree)).run
        return await find_sandbox(self.root, settings=settings)


class TeamProject(Project):
    """It writes no records, and its root holds only copies of frozen trees."""

    def __init__(self, database: Database, repository: str, root: Path, log: PostgresLog) -> None:
        super().__init__(root, backend=postgres_backend(database, repository, root, log))
        self.database, self.repository, self.postgres = database, repository, log
        self.shared_records = {}

    @cached_property
    def mailbox(self) -> Mailbox:
        return _TeamMailbox(self.root, Journal(None, self.backend))

    def locate(self, id: str) -> Summary:
        if id and id.isprintable():
            found = [exact] if (exact := self.log.summary(id)) else self.postgres.summaries(id, _IDS_OFFERED)
            if len(found) == 1:
                return found[0]
            if found:
                raise InputError(f"{id!r} fits {', '.join(one.id for one in found)}. Give more of the id.")
        raise InputError(f"There is no debate {id[:200]!r} in {self.repository}. See them with `rebut list`.")

    def look(self, id: str) -> Debate:
        return self.mailbox.look(self.locate(id).id)

    def search(
        self,
        text: str = "",
        format: str | None = None,
        state: str | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> list[Listing]:
        found = self.postgres.search(text, format, state, limit, offset)
        return [self._listing(self._up_to_date(summary), logged=True) for summary in found]


class Projects:
    """Copies of trees lie among the sandbox's scratch, where no debate can read another repository's."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.scratch = Scratch()
        self._folder = self.scratch.new()
        use_clock(database.now)

    def open(
        self,
        repository: str,
        *,
        root: Path | None = None,
        job: Job | None = None,
        orders: Mapping[str, Any] | None = None,
    ) -> TeamProject:
        root = root or self._folder / sha256(repository.encode()).hexdigest()[:16]
        root.mkdir(parents=True, exist_ok=True)
        log = PostgresLog(self.database, repository, awaits_decision=_awaits_decision, job=job, orders=orders)
        return TeamProject(self.database, repository, root, log)


def _awaits_decision(summary: Summary) -> bool:
    return FORMATS[summary.format].awaits_decision(summary.outcome, summary.headline)
