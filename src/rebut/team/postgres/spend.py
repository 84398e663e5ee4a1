"""What the team's agents have used, by day (UTC) and repository. It outlives a deleted debate."""

from collections.abc import Sequence
from typing import NamedTuple

from rebut.core.events import Spent
from rebut.store.protocols import Row
from rebut.team.postgres.database import Connection, Database

_TODAY = "(now() AT TIME ZONE 'UTC')::date"


class Spend(NamedTuple):
    calls: int = 0
    tokens: int = 0
    cost: float = 0.0


def add(db: Connection, repository: str, rows: Sequence[Row]) -> None:
    for usage in (Spent.model_validate_json(row.body).usage for row in rows if row.kind == Spent.stored_as):
        db.execute(
            f"INSERT INTO rebut_spend AS spent VALUES ({_TODAY}, %s, %s, %s, %s)"
            " ON CONFLICT (day, repository) DO UPDATE SET calls = spent.calls + excluded.calls,"
            " tokens = spent.tokens + excluded.tokens, cost = spent.cost + excluded.cost",
            (repository, usage.calls, usage.tokens, usage.cost or 0),
        )


def by_repository(database: Database, days: int | None) -> dict[str, Spend]:
    """Over the last `days`, of which today is one; None for all time."""
    rows = database.rows(
        "SELECT repository, sum(calls)::bigint, sum(tokens)::bigint, sum(cost) FROM rebut_spend"
        f" WHERE coalesce(day > {_TODAY} - %s::int, true) GROUP BY repository",
        days,
    )
    return {repository: Spend(*figures) for repository, *figures in rows}
