"""Prometheus figures. They are read from the database, so any of a team's servers gives the same."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from rebut.team.postgres import spend, status
from rebut.team.postgres.database import Database
from rebut.team.postgres.tokens import Token


@dataclass
class Figures(Collector):
    """Of the repositories that the token covers."""

    database: Database
    token: Token

    def collect(self) -> Iterator[Metric]:
        waiting, running = status.jobs(self.database)
        yield GaugeMetricFamily("rebut_workers", "Workers that are alive", status.live_workers(self.database))
        yield GaugeMetricFamily("rebut_jobs_waiting", "Jobs that wait for a worker", waiting)
        yield GaugeMetricFamily("rebut_jobs_running", "Jobs that have a worker", running)
        debates = {one.name: one for one in status.repositories(self.database)}
        spent = spend.by_repository(self.database, days=None)
        for family, name, meaning, figures, field in (
            (GaugeMetricFamily, "debates_unfinished", "Debates with no outcome", debates, "unfinished"),
            (
                GaugeMetricFamily,
                "debates_undecided",
                "Debates that wait for a person",
                debates,
                "awaiting_decision",
            ),
            (CounterMetricFamily, "calls", "Calls to agents", spent, "calls"),
            (CounterMetricFamily, "tokens", "Tokens that agents used", spent, "tokens"),
            (CounterMetricFamily, "cost_dollars", "What agents cost, where they say", spent, "cost"),
        ):
            metric = family(f"rebut_{name}", meaning, labels=["repository"])
            for repository in filter(self.token.covers, figures):
                metric.add_metric([repository], getattr(figures[repository], field))
            yield metric
