"""Sentences for clinicians on how an eye has changed over time, and on its forecast."""

from collections.abc import Iterator
from datetime import date, timedelta

from app.domain.history import (
    BLIND_MD_DB,
    FORECAST_YEARS,
    RISK_YEARS,
    SEVERE_MD_DB,
    History,
    HistoryExam,
    Outlook,
    Series,
)
from app.domain.inputs.measurements import MD
from app.reports import losses, presenters
from app.reports.measures import SECTOR_NAMES, described
from app.reports.wording import KINDS, PROGRESSIONS, day, isolated, noise, p_value

STALE = timedelta(2 * 365)


def explanation(history: History) -> Iterator[str]:
    yield from losses.sentences(history.progression)
    yield from detection_limits(history)
    yield from reservations(history)


def detection_limits(history: History) -> Iterator[str]:
    """Says how slow a loss could have gone unnoticed, for each kind of test of a stable eye."""
    if not history.progression.status.shows_loss:
        for each in presenters.main_series(history):
            if text := " ".join(losses.detection_limit(each)):
                yield f"{_measure_name(each)}: {text[0].lower()}{text[1:]}"


def reservations(history: History) -> Iterator[str]:
    """Warnings that an eye's progression status may be too reassuring.

    Warns if one test series has a worse status than the eye overall, or if exams await analysis.
    """
    for each in history.series:
        if each.status.gravity > history.progression.status.gravity:
            yield f"{series_name(each)} showed {PROGRESSIONS[each.status].lower()}."
    if not history.up_to_date:
        yield "This result does not yet include the latest exams or corrections."


def series_name(series: Series) -> str:
    measure = _measure_name(series).removesuffix(other_grid(series))
    parts = *dict.fromkeys([KINDS[series.kind], measure]), series.layout, series.device
    name = ", ".join(map(isolated, filter(None, parts)))
    days = dict.fromkeys(map(day, (series.first_visit, series.last_visit)))
    return f"{name} ({' to '.join(days)})"


def series_findings(series: Series, today: date) -> Iterator[str]:
    p = f", {p_value(series.p_value)}" if series.p_value else ""
    yield f"{PROGRESSIONS[series.status]} (usable visits: {series.visits}{p})."
    if loss := series.loss:
        yield (
            f"The disc's surface has sunk in an area of {loss.area_mm2:.2f} mm², mostly "
            f"{SECTOR_NAMES[loss.sector]}, by up to {loss.fastest_um_per_year:.0f} µm a year."
        )
    yield from losses.detection_limit(series)
    unit = described(series.followed or "")[1]
    yield from rates_in_words(series)
    if series.rate_band:
        yield f"The recent rate of loss is {series.rate_band}."
    if (ahead := series.projection) and today - series.last_visit <= STALE:
        value, low, high = (losses.amount(v, unit) for v in (ahead.value, ahead.low, ahead.high))
        year = series.last_visit.year + FORECAST_YEARS
        yield f"The forecast for {year} is about {value} (95% interval {low} to {high})."
    if series.point_events:
        yield losses.point_events(series.point_events)


def rates_in_words(series: Series) -> Iterator[str]:
    if found := series.rates.get(series.followed or ""):
        name, unit = described(series.followed or "")
        beyond = ", beyond normal ageing" if found.beyond_ageing else ""
        yield f"{name}: {losses.rate(found, unit)}{beyond}."
        yield from faster_recent_rate(series)


def faster_recent_rate(series: Series) -> Iterator[str]:
    """States the rate of change over the last five visits, if worse than the long-term rate."""
    if (recent := series.recent_rate) and series.falling_rate == recent:
        unit = described(series.followed or "")[1]
        yield f"Rate of change over the last five visits: {losses.rate(recent, unit)}."


def outlook(history: History, today: date) -> Iterator[str]:
    if (found := history.outlook) is None or not history.up_to_date:
        return
    if today - found.as_of > STALE:
        yield f"There is no forecast, since the last usable field is from {found.as_of:%b %Y}."
        return
    forecasts = " and ".join(
        f"{round(each.value)} dB in {found.as_of.year + each.years} "
        f"({each.low:+z.0f} to {each.high:+z.0f})"
        for each in found.md_db
    )
    yield f"Under usual care, eyes like this one typically reach an MD of {forecasts}."
    yield from _straight_line_forecast(history, found)
    if (risk := found.risk_of_5_db_in_5_years) is not None:
        yield f"The risk of losing 5 dB in five years is about {risk:.0%}."
    if (risk := found.risk_of_severe_loss) is not None:
        year = found.as_of.year + round(found.risk_years or 0)
        yield (
            f"The risk of an MD below {SEVERE_MD_DB} dB in {year} is about {risk:.0%}. Papilla "
            f"does not estimate risk more than {RISK_YEARS} years ahead, for lack of real data."
        )
    if history.progression.status.shows_loss:
        yield "The forecast uses only MD, so it may be too hopeful for a local or central loss."


def _straight_line_forecast(history: History, found: Outlook) -> Iterator[str]:
    """Gives a straight-line forecast of MD, if that is worse than the trained model's forecast.

    The model can be too hopeful, because a change of treatment slowed most training eyes' loss.
    """
    fields = (each for each in history.series if each.followed == MD)
    for series in sorted(fields, key=lambda each: (each.as_of, each.visits))[-1:]:
        if rate := series.falling_rate:
            five = found.md_db[0]
            db = max([*series.by_visit.values()][-1] + five.years * rate.per_year, BLIND_MD_DB)
            if db < five.value - 1:
                year = found.as_of.year + five.years
                yield f"If MD keeps falling at this rate, it reaches {round(db)} dB in {year}."


def outlook_method(history: History, today: date) -> Iterator[str]:
    if (found := history.outlook) and history.up_to_date and today - found.as_of <= STALE:
        yield (
            f"A model made this forecast from {found.visits} visual fields over "
            f"{found.years_used:.1f} years, up to {day(found.as_of)}. Brackets are 95% intervals. "
            "The model learned from real patients, whose treatment was often changed after a loss."
        )


def why_left_out(exam: HistoryExam, history: History) -> str:
    """Says why an exam is left out of the eye's trends. Returns "" for an exam that is included."""
    if exam.excluded:
        return "excluded"
    if exam.unconfirmed and not any(exam.id in each.exam_ids for each in history.series):
        return "unconfirmed until the next visit"
    return noise(exam.noisy_reasons)


def _measure_name(series: Series) -> str:
    is_plain = presenters.of(series.kind).has_one_measure or not series.measure
    name = KINDS[series.kind] if is_plain else described(series.measure or "")[0]
    name = "MD" if series.followed == MD and not series.grid else name
    return f"{name}{other_grid(series)}"


def other_grid(series: Series) -> str:
    """A suffix that names a series' test pattern, such as " (10-2)". The usual 24-2 gets none."""
    return f" ({series.grid})" if series.grid not in (None, "24-2") else ""


def followed_name(series: Series) -> str:
    return described(series.followed or "")[0] + other_grid(series)
