"""How each kind of exam is shown. Each member of `Kind` has a module here, with a `PRESENTER`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module

from app.domain.exam import Exam, Kind
from app.domain.history import History, Series

Values = Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class Presenter:
    """How one kind of exam is shown. Charts run in order of `position`.

    `followed` names the values whose rates are reported, each with its chart's least span, so that
    noise does not look like a trend. `labels` and `places` give the words for a value or a loss
    where its name does not. `figures` names an exam's figures. `reported` gives its FHIR values,
    always under the same names, so that a correction leaves no stale value in an EHR.
    A kind that is never judged has a `reading`, which stands in place of a category.
    `usually_typed` are the values that a form offers first.
    """

    title: str
    in_a_sentence: str
    followed: Mapping[str, float]
    position: int = 9
    labels: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    places: Mapping[str, str] = field(default_factory=dict)
    figures: Callable[[Exam, Values], list[str]] = lambda exam, values: []
    reported: Callable[[Exam, Values], Mapping[str, float | None]] = lambda exam, values: values
    usually_typed: Sequence[str] = ()
    reading: Callable[[Exam], str] | None = None
    loinc_report: str = "78573-3"
    least_loss: str = "An overall loss of"
    has_one_measure: bool = False
    has_probability: bool = True
    trend_needs_a_model: bool = False
    first_series_speaks_for_all: bool = False


@cache
def of(kind: str) -> Presenter:
    found: Presenter = import_module(f"{__name__}.{Kind(kind)}").PRESENTER
    return found


def main_series(history: History) -> list[Series]:
    """The latest series of each measure and grid. Of some kinds, the first and any with a loss."""
    latest = list({(s.kind, s.measure, s.grid): s for s in history.series}.values())
    first = {each.kind: each for each in reversed(latest)}
    return [
        s
        for s in latest
        if s is first[s.kind] or s.status.shows_loss or not of(s.kind).first_series_speaks_for_all
    ]
