"""The team's daily budget, beside the limits of the command that started a debate."""

from dataclasses import dataclass, field

from rebut.engine.runner import Budget
from rebut.errors import RebutError
from rebut.team.postgres import spend, status
from rebut.team.postgres.database import Database

_SETTING = "daily budget"


class OverBudget(RebutError):
    pass


@dataclass
class TeamBudget(Budget):
    database: Database = field(kw_only=True)

    @property
    def exhausted(self) -> str | None:
        return super().exhausted or used_up(self.database)


def set_daily(database: Database, cost: float | None, tokens: int | None, *, lift: bool) -> None:
    """A limit that is not given stays, unless `lift`: another server may have set it."""
    was_cost, was_tokens = (None, None) if lift else daily(database)
    if cost or tokens or lift:
        status.set_setting(database, _SETTING, {"cost": cost or was_cost, "tokens": tokens or was_tokens})


def daily(database: Database) -> tuple[float | None, int | None]:
    limits = status.setting(database, _SETTING)
    return limits.get("cost"), limits.get("tokens")


def used_up(database: Database) -> str | None:
    cost, tokens = daily(database)
    today = spend.by_repository(database, days=1).values() if cost or tokens else ()
    if cost and sum(one.cost for one in today) >= cost:
        limit = f"${cost:g}"
    elif tokens and sum(one.tokens for one in today) >= tokens:
        limit = f"{tokens:,} tokens"
    else:
        return None
    return f"The team's daily budget of {limit} is used up. It starts anew at midnight, UTC."
