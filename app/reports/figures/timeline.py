"""Disc, nerve fibre layer and field over the years, on one axis."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from app.domain.history import HistoryExam, Series
from app.reports import losses, presenters
from app.reports.figures.canvas import COLOURS, SMALL, figure
from app.reports.measures import described
from app.reports.views import EyeView


def timeline(view: EyeView) -> Figure:
    history = view.history
    main = {(each.kind, each.measure) for each in presenters.main_series(history)}
    by_measure: dict[str, list[Series]] = {}
    for each in sorted(history.series, key=lambda each: presenters.of(each.kind).position):
        if each.followed and each.by_visit and (each.kind, each.measure) in main:
            by_measure.setdefault(each.followed, []).append(each)
    drawn = figure(6.2, max(0.5 + 0.95 * len(by_measure), 2.0))
    panels = drawn.subplots(len(by_measure), sharex=True, squeeze=False)[:, 0]
    for axes, (measure, series) in zip(panels, by_measure.items(), strict=True):
        for each, colour, marker in zip(series[::-1], cycle(COLOURS), cycle("os^D")):
            _trend(axes, each, colour, marker)
        _marks(axes, history.exams, series)
        low, high = axes.get_ylim()
        least_span = presenters.of(series[0].kind).followed.get(measure, 0.3)
        margin = max(least_span - (high - low), 0.25 * (high - low)) / 2
        axes.set_ylim(low - margin, high + margin)
        (name, unit), rate = described(measure), series[-1].rates.get(measure)
        which = f", the last of {len(series)} series (circles)" if series[1:] else ""
        title = f"{name}, {history.eye}{which}" + (f": {losses.rate(rate, unit)}" if rate else "")
        axes.set_title(title, fontsize=SMALL - 1 if which else SMALL + 0.5, loc="left")
        axes.set_ylabel(unit)
    panels[-1].xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=9))  # type: ignore[no-untyped-call]
    panels[-1].xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    keys = {k: h for a in panels for h, k in zip(*a.get_legend_handles_labels(), strict=True)}
    if keys:
        drawn.legend(
            keys.values(), keys, loc="outside lower center", ncols=4, frameon=False, fontsize=7
        )
    return drawn


def _trend(axes: Axes, series: Series, colour: str, marker: str) -> None:
    days, values = date2num(list(series.by_visit)), np.array(list(series.by_visit.values()))  # type: ignore[no-untyped-call]
    axes.plot(days, values, marker, color=colour, markersize=3.5)
    if rate := series.rates.get(series.followed or ""):
        ends = np.array([days[0], days.mean(), days[-1]])
        line, low, high = (
            values.mean() + slope * (ends - days.mean()) / 365.25
            for slope in (rate.per_year, rate.low, rate.high)
        )
        axes.plot(ends, line, color=colour, linewidth=1)
        label = "95% interval of the rate"
        axes.fill_between(ends, low, high, color=colour, alpha=0.18, linewidth=0, label=label)


def _marks(axes: Axes, exams: Sequence[HistoryExam], series: Sequence[Series]) -> None:
    """Marks baselines and flagged exams: at their value, or on the axis if none is credible."""
    left_out = {exam_id: value for each in series for exam_id, value in each.left_out.items()}
    used = {exam_id: each for each in series for exam_id in each.exam_ids}
    for exam in exams:
        when = date2num(exam.acquired_at.date())  # type: ignore[no-untyped-call]
        if exam.baseline and not exam.excluded:
            axes.axvline(when, color="black", linestyle="--", linewidth=0.8, label="Baseline")
        if exam.kind is not series[0].kind or not (exam.noisy or exam.excluded or exam.unconfirmed):
            continue
        value = left_out.get(exam.id)
        if exam.id in used:
            value = used[exam.id].by_visit.get(exam.acquired_at.date())
        place = axes.get_xaxis_transform() if value is None else axes.transData
        waiting = exam.unconfirmed and not exam.excluded
        marker, label = ("D", "Unconfirmed") if waiting else ("x", "Flagged or excluded")
        axes.plot(
            when, value or 0, marker, color=COLOURS[1], label=label, markersize=7, fillstyle="none",
            clip_on=False, transform=place,
        )  # fmt: skip
