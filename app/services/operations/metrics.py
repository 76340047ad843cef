"""Prometheus metrics. Most are read from the database, so they cover every worker."""

import time
from collections.abc import Iterator
from datetime import timedelta

import numpy as np
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import case, func, select

from app.domain.errors import Unavailable
from app.domain.events import DeliveryStatus
from app.domain.exam import Status
from app.domain.job import Queue
from app.storage.base import now
from app.storage.database import EVERY_CLINIC, Database, Session
from app.storage.tables import Clinic, Delivery, ExamRow, Job, Result

_MOST_SERIES = 1000


class Metrics(Collector):
    def __init__(self, db: Database) -> None:
        self._db, self._registry = db, CollectorRegistry()
        self._by_device: list[Metric] = []
        self._stale_at = 0.0
        self._requests = Histogram(
            "papilla_request_seconds", "HTTP response time.", ["method", "route", "status"],
            registry=self._registry, buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30),
        )  # fmt: skip
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method, route, status).observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> list[Metric]:
        try:
            with self._db.read(EVERY_CLINIC) as session:
                found = [*_queues(session), *_outcomes(session), *self._devices(session)]
        except Unavailable:
            found = []
        up = GaugeMetricFamily("papilla_database_up", "Database status: 1 up, 0 down.", bool(found))
        return [up, *found]

    def _devices(self, session: Session) -> list[Metric]:
        """The metrics for each device. If the query is slow, its result is reused for a while."""
        if (started := time.monotonic()) > self._stale_at:
            self._by_device = list(_devices(session))
            took = time.monotonic() - started
            self._stale_at = started + (100 * took if took > 0.1 else 0)
        return self._by_device


def _queues(session: Session) -> Iterator[Metric]:
    depth = GaugeMetricFamily("papilla_queue_depth", "Jobs waiting or running.", labels=["queue"])
    age = GaugeMetricFamily(
        "papilla_queue_age_seconds", "How long the oldest due job has waited.", labels=["queue"]
    )
    for queue in Queue:
        query = select(func.count(), func.min(Job.due_at)).where(Job.queue == queue)
        count, due_at = session.execute(query).one()
        depth.add_metric([queue], count)
        age.add_metric([queue], max((now() - due_at).total_seconds(), 0) if due_at else 0)
    yield from (depth, age)


def _outcomes(session: Session) -> Iterator[Metric]:
    counts = {
        "exams_failed": ("Exams that could not be scored.", ExamRow.status == Status.FAILED),
        "jobs_retrying": ("Jobs that are being retried.", Job.attempt > 1),
        "webhook_backlog": (
            "Webhook deliveries not yet sent.",
            Delivery.status == DeliveryStatus.PENDING,
        ),
        "webhooks_failed": (
            "Webhook deliveries that failed for good.",
            Delivery.status == DeliveryStatus.FAILED,
        ),
    }
    for name, (text, condition) in counts.items():
        count = session.scalar(select(func.count()).where(condition))
        yield GaugeMetricFamily(f"papilla_{name}", text, count)
    times = select(Result.created_at, ExamRow.received_at).join(
        ExamRow, ExamRow.id == Result.exam_id
    )
    recent = now() - timedelta(minutes=5)
    times = times.where(
        Result.created_at > recent, ExamRow.received_at > recent - timedelta(hours=1)
    )
    times = times.where(Result.revision == 1, ExamRow.backfill.is_(False)).limit(10_000)
    waits = [(ended - received).total_seconds() for ended, received in session.execute(times)]
    latency = GaugeMetricFamily(
        "papilla_result_seconds",
        "Time from upload to result, over the last five minutes.",
        labels=["quantile"],
    )
    for share in (0.5, 0.95) if waits else ():
        latency.add_metric([str(share)], float(np.quantile(waits, share)))
    yield latency


def _devices(session: Session) -> Iterator[Metric]:
    labels = ["clinic", "device", "kind"]
    verdicts = GaugeMetricFamily(
        "papilla_quality_verdicts",
        "Exams of the last 24 hours, by quality verdict.",
        labels=[*labels, "verdict"],
    )
    drift = GaugeMetricFamily(
        "papilla_score_drift",
        "Change in mean glaucoma probability: the last 24 hours minus the previous 29 days.",
        labels=labels,
    )
    is_today = ExamRow.received_at > now() - timedelta(days=1)
    keys = Clinic.name, func.coalesce(ExamRow.device, ""), ExamRow.kind
    live = (
        select(Result)
        .join(ExamRow, ExamRow.result_id == Result.id)
        .join(Clinic, Clinic.id == ExamRow.clinic_id)
    )
    month = now() - timedelta(days=30)
    live = live.where(
        Result.created_at > month, ExamRow.received_at > month, ExamRow.backfill.is_(False)
    )
    counted = live.with_only_columns(*keys, Result.verdict, func.count()).where(is_today)
    for *names, count in session.execute(
        counted.group_by(*keys, Result.verdict).limit(_MOST_SERIES)
    ):
        verdicts.add_metric(names, count)
    today, before = (func.avg(case((when, Result.probability))) for when in (is_today, ~is_today))
    compared = live.with_only_columns(*keys, today - before).group_by(*keys).limit(_MOST_SERIES)
    for *names, change in session.execute(compared):
        if change is not None:
            drift.add_metric(names, change)
    yield from (verdicts, drift)
