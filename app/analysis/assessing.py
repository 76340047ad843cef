"""The set of models that exams are scored with, and the result of scoring one exam."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from app.analysis.bundle import AnyBundle, Bundle
from app.analysis.fields.norms import FieldNorms
from app.analysis.progression.history import HistoryModels
from app.analysis.topography.frame import StandardDisc
from app.analysis.topography.rim import RimModel
from app.analysis.topography.scoring import TopographyModel
from app.analysis.topography.subtypes import SubtypeModel
from app.analysis.topography.wide_field import WideField
from app.domain.inputs.filing import device_key
from app.domain.results import Assessment, Quality, RimComparison


@dataclass(frozen=True, eq=False)
class Models:
    """The models that a clinic can use: its own active ones first, and then Papilla's."""

    own: Sequence[AnyBundle]  # The best comes first.
    shipped: Callable[[str], Sequence[AnyBundle]]
    # The (model version, device key) pairs that the clinic has validated.
    validated: frozenset[tuple[str, str]] = frozenset()

    def of_kind(self, kind: str) -> list[Bundle[Any]]:
        return [*(each for each in self.own if each.model.kind == kind), *self.shipped(kind)]

    def is_validated(self, version: str, device: str | None) -> bool:
        return (version, device_key(device)) in self.validated

    def topography(self) -> Bundle[TopographyModel]:
        return self.of_kind("topography")[0]

    def subtypes(self) -> Bundle[SubtypeModel]:
        return self.of_kind("subtypes")[0]

    def field_norms(self) -> Bundle[FieldNorms]:
        return self.of_kind("field_norms")[0]

    def for_histories(self) -> HistoryModels:
        kinds = "subtypes", "field_norms", "progression", "noise"
        series, shipped = self.of_kind("series")[0], self.shipped("series")[0]
        if series is not shipped:
            whole, version = (
                series.model.completed_by(shipped.model),
                f"{series.version}+{shipped.version}",
            )
            series = replace(series, model=whole, version=version)
        subtypes, norms, forest, noise = (self.of_kind(kind)[0] for kind in kinds)
        return HistoryModels(subtypes, norms, forest, noise, series)

    def compare_rim(self, values: Mapping[str, float]) -> RimComparison | None:
        rims: list[Bundle[RimModel]] = self.of_kind("rim")
        fitting = (rim for rim in rims if not rim.model.lacks(values))
        return next((rim.model.compare(values, rim.info) for rim in fitting), None)


@dataclass(frozen=True, eq=False)
class Assessed:
    """The result of scoring one exam. `details` holds the results specific to its kind of exam."""

    quality: Quality
    assessment: Assessment
    details: Mapping[str, Any] = field(default_factory=dict)
    features: dict[str, Any] | None = None
    disc: StandardDisc | None = None
    wide_field: WideField | None = None
