"""Sentences for clinicians on where an eye has progressed, how fast, and how sure that is."""

from collections.abc import Iterator, Sequence

from app.domain.exam import Kind
from app.domain.history import (
    BY_PSD,
    Course,
    EyeStatus,
    LossFinding,
    LossPattern,
    PointEvents,
    Progression,
    Rate,
    Series,
    Shortfall,
)
from app.reports import presenters
from app.reports.measures import SECTOR_NAMES, described, unit_sign
from app.reports.wording import PROGRESSIONS, day

_MOST_FINDINGS = 4
_DIGITS = {"dB": 1, "µm": 1}
_SHORTFALLS = {
    Shortfall.TOO_SHORT: "It takes more visits, or a longer time, to rule out a fast loss.",
    Shortfall.FAST_LOSS_NOT_EXCLUDED: "Results are worsening, and a fast loss is not ruled out.",
    Shortfall.LOSS_NOT_EXCLUDED: "The tests hint at a loss, but the change could be due to chance.",
    Shortfall.STEADY_FALL: "Results worsen faster than with normal ageing, but no loss is proven.",
    Shortfall.NEW_DEVICE: "The new device has too few visits so far to judge progression.",
    Shortfall.LATEST_TEST_DOUBTFUL: "The latest test may be unreliable. Check or repeat the test.",
    Shortfall.POINTS_STAY_WORSE: "Three or more points have stayed worse on three fields in a row.",
    Shortfall.AT_FLOOR: "The test cannot measure lower values, so further loss would not show.",
}


def summary(status: EyeStatus) -> str:
    sources = f", from {listed(status.joined)}" if status.joined else ""
    return " ".join([f"{PROGRESSIONS[status.status]}{sources}.", *sentences(status)])


def sentences(status: EyeStatus) -> Iterator[str]:
    findings = status.findings
    yield from map(loss, findings[:_MOST_FINDINGS])
    if more := len(findings[_MOST_FINDINGS:]):
        yield f"Further losses not listed here: {more}."
    yield from certainty(status)


def certainty(status: EyeStatus) -> Iterator[str]:
    """Says how to confirm that an eye has worsened, and whether its fields and scans agree."""
    findings = status.findings
    if any(each.awaits_a_repeat and each.status is Progression.POSSIBLE for each in findings):
        yield "Repeat the test soon, to confirm the sudden loss."
    elif findings and status.status is Progression.POSSIBLE:
        yield "Test again at the next visit, to confirm the loss."
    if findings and all(each.pattern is LossPattern.DIFFUSE for each in findings):
        yield "Diffuse loss alone often comes from the lens, as with a cataract."
    stable_tests = [
        k for k in status.disagreeing if status.by_kind[k].status is Progression.NO_CHANGE_DETECTED
    ]
    if findings and set(status.disagreeing) == set(status.joined):
        yield "The loss shows only when the different kinds of test are combined."
    elif stable_tests and status.status.shows_loss:
        yield f"Taken alone, {listed(stable_tests)} would show no change."
    if status.agreeing_sectors:
        sectors = ", ".join(SECTOR_NAMES[sector] for sector in status.agreeing_sectors)
        yield f"Structure and field agree on these parts of the disc: {sectors}."


def loss(found: LossFinding) -> str:
    unit = unit_sign(found.unit)
    way, size = "down" if found.change <= 0 else "up", amount(abs(found.change), unit)
    if found.course is Course.TREND:
        pace = rate(Rate(found.per_year, found.low, found.high), unit)
        what = f"{way} {size} from {day(found.since)} to {day(found.until)}, at {pace}"
    else:
        what = f"{way} {size} suddenly on {day(found.since)}"
        what += f", and still on {day(found.until)}" * (found.until > found.since)
    sure = "Confirmed" if found.status is Progression.LIKELY else "Not yet confirmed"
    return f"{place(found)}: {what}. {sure}."


def in_brief(found: LossFinding, grid: str = "") -> str:
    way = "down" if found.change <= 0 else "up"
    size = amount(abs(found.change), unit_sign(found.unit))
    when = f"{found.since:%b %Y} to {found.until:%b %Y}"
    when = f"suddenly on {day(found.since)}" if found.course is Course.STEP else when
    doubt = " (unconfirmed)" * (found.status is not Progression.LIKELY)
    return f"{place(found)}{grid}: {way} {size}, {when}{doubt}."


def detection_limit(series: Series) -> Iterator[str]:
    """Says why a series of tests cannot rule out a loss, and what rate of loss could go unseen."""
    if series.shortfall:
        yield _SHORTFALLS[series.shortfall]
    if (least := series.detectable_per_year) and not series.status.shows_loss and series.visits > 2:
        unit = described(series.followed or "")[1]
        what = presenters.of(series.kind).least_loss
        yield f"These tests could miss {what} less than {amount(least, unit)} a year."


def point_events(found: PointEvents) -> str:
    last = found.fields[-1]
    return (
        f"The baseline fields are from {' and '.join(map(day, found.baselines))}. Points worse "
        f"than baseline: {last.worse} on the last field, {last.twice} on the last two fields, and "
        f"{last.three_times} on the last three."
    )


def rate(found: Rate, unit: str) -> str:
    digits = 2 if unit == "dB" else _DIGITS.get(unit, 3)
    per_year, low, high = (f"{v:+z.{digits}f}" for v in (found.per_year, found.low, found.high))
    return f"{f'{per_year} {unit}'.strip()} a year (95% interval {low} to {high})"


def amount(value: float, unit: str) -> str:
    digits = 0 if unit == "µm" and abs(value) >= 10 else _DIGITS.get(unit, 2)
    return f"{value:z.{digits}f} {unit}".strip()


def place(found: LossFinding) -> str:
    if found.measure == BY_PSD:
        return "The field's PSD, which rises with local loss"
    if found.pattern is LossPattern.DIFFUSE:
        return "Whole field, evenly (diffuse loss)"
    if named := presenters.of(found.kind).places.get(found.where):
        return named
    where = "all round" if found.where == "g" else SECTOR_NAMES[found.where]
    return f"{described(found.measure)[0]}, {where}"


def listed(kinds: Sequence[Kind]) -> str:
    *rest, last = (presenters.of(kind).in_a_sentence for kind in dict.fromkeys(kinds))
    return f"{', '.join(rest)} and {last}" if rest else last
