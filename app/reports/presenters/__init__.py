"""How each kind of exam is shown. Each kind has a module here that defines a `PRESENTER`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module

from app.domain.exam import Exam, Kind
from app.domain.history import History, Series

Values = Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class Presenter:
    """Defines how one kind of exam is shown: its wording, its figures and its FHIR codes."""

    title: str
    in_a_sentence: str
    # The values whose rates are reported, each with the least span of its chart's axis, so that
    # noise does not look like a trend.
    followed: Mapping[str, float]
    # The kind's place in the order of charts.
    position: int = 9
    # The label and unit of each value, and the words for each place, where its name is not enough.
    labels: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    places: Mapping[str, str] = field(default_factory=dict)
    figures: Callable[[Exam, Values], list[str]] = lambda exam, values: []
    # The values sent as FHIR. Their names must not vary, or a correction would leave a stale one.
    reported: Callable[[Exam, Values], Mapping[str, float | None]] = lambda exam, values: values
    usually_typed: Sequence[str] = ()
    # For a kind that is never judged against normal, the words shown in place of a category.
    reading: Callable[[Exam], str] | None = None
    loinc_report: str = "78573-3"
    # Completes "These tests could miss ... less than 3 dB a year."
    least_loss: str = "an overall loss of"
    has_one_measure: bool = False
    has_probability: bool = True
    trend_needs_a_model: bool = False
    first_series_speaks_for_all: bool = False


@cache
def of(kind: str) -> Presenter:
    found: Presenter = import_module(f"{__name__}.{Kind(kind)}").PRESENTER
    return found


def main_series(history: History) -> list[Series]:
    """An eye's latest series of tests for each measurement and test pattern.

    The HRT has many parameters, so only one is shown, plus any that have worsened.
    """
    latest = list({(s.kind, s.measure, s.grid): s for s in history.series}.values())
    first = {each.kind: each for each in reversed(latest)}
    return [
        s
        for s in latest
        if s is first[s.kind] or s.status.shows_loss or not of(s.kind).first_series_speaks_for_all
    ]
