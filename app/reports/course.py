"""An eye's course over time, in a clinician's words."""

from collections.abc import Iterator
from dataclasses import dataclass

from app.domain.history import History, HistoryExam, Progression, Rate, Series
from app.reports.evidence import EyeEvidence
from app.reports.measures import SECTOR_NAMES, described
from app.reports.wording import CONCERNS, KINDS, PROGRESSIONS, day, headline, noise, p_value


@dataclass(frozen=True)
class EyeFinding:
    """`code` is that of the concern, status or category in the headline."""

    code: str
    headline: str
    sentences: list[str]


def finding(eye: EyeEvidence) -> EyeFinding:
    """It reassures only if there is no concern at all."""
    status, exam = eye.history.progression.status, eye.gravest
    concerns = {CONCERNS[ground.concern]: ground for ground in reversed(eye.grounds)}
    code, first = str(status), PROGRESSIONS[status]
    if eye.grounds:
        code, first = eye.grounds[0].concern, CONCERNS[eye.grounds[0].concern]
    elif status is Progression.TOO_FEW_EXAMS and exam and exam.assessment:
        code, first = exam.assessment.category, headline(exam)
    said = [f"{PROGRESSIONS[status]}."] * (first != PROGRESSIONS[status])
    also = [
        f"{text.lower()} ({KINDS[ground.exam.kind]}, {day(ground.exam.day)})"
        for text, ground in reversed(concerns.items())
        if text not in (first, PROGRESSIONS[status])
    ]
    return EyeFinding(
        code, first, [*said, *grounds(eye.history), *[f"Also: {'; '.join(also)}."] * bool(also)]
    )


def grounds(history: History) -> Iterator[str]:
    """What follows the status of progression."""
    found = history.progression
    if found.status is Progression.TOO_FEW_EXAMS:
        yield "It takes four usable visits of one kind, on one device."
    else:
        grounds, _, rest = found.summary.partition(", from ")[2].partition(".")
        yield f"From {grounds} ({p_value(found.p_value)}).{rest}"
    if found.status is Progression.POSSIBLE:
        yield "The next visit can confirm it."
    if found.agreeing_sectors:
        sectors = ", ".join(SECTOR_NAMES[sector] for sector in found.agreeing_sectors)
        yield f"Structure and field agree on these parts of the disc: {sectors}."
    if found.status is not Progression.LIKELY:
        for each in (s for s in history.series if s.status is Progression.LIKELY):
            yield f"{series_name(each)} showed likely progression."
    if not history.up_to_date:
        yield "The latest exams or changes are not reflected yet."


def series_name(series: Series) -> str:
    name = ", ".join(filter(None, [KINDS[series.kind], series.layout, series.device]))
    return (
        f"{name} ({' to '.join(dict.fromkeys(map(day, (series.first_visit, series.last_visit))))})"
    )


def rate(found: Rate, unit: str) -> str:
    digits = 2 if unit == "dB" else 1
    per_year, low, high = (f"{v:+.{digits}f}" for v in (found.per_year, found.low, found.high))
    return f"{per_year} {unit} a year (95% interval {low} to {high})"


def series_findings(series: Series) -> Iterator[str]:
    p = f", {p_value(series.p_value)}" if series.p_value else ""
    yield f"{PROGRESSIONS[series.status]} (usable visits: {series.visits}{p})."
    if loss := series.loss:
        yield (
            f"The surface has sunk over {loss.area_mm2:.2f} mm², mostly {SECTOR_NAMES[loss.sector]}"
            f", by up to {loss.fastest_um_per_year:.0f} µm a year."
        )
    elif least := series.smallest_detectable_um_per_year:
        yield f"A notch that deepens by under {least:.0f} µm a year could be missed."
    name, unit = described(series.followed or "")
    if found := series.rates.get(series.followed or ""):
        beyond = ", beyond normal ageing" if found.beyond_ageing else ""
        yield f"{name}: {rate(found, unit)}{beyond}."
    if ahead := series.projection:
        band = f", which is {series.rate_band}" if series.rate_band else ""
        yield f"Over the last {ahead.years_used:g} years: {ahead.per_year:+g} {unit} a year{band}."
        within = f"95% interval {ahead.low:g} to {ahead.high:g}"
        yield f"In five more at that rate: {ahead.value:g} {unit} ({within})."


def standing(exam: HistoryExam) -> str:
    """Why it is left out of the trends, if it is."""
    if exam.excluded:
        return "excluded"
    return "unconfirmed until the next visit" if exam.unconfirmed else noise(exam.noisy_reasons)
