"""Which models serve a clinic: its own active ones first, and then the shipped ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast
from uuid import UUID

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from app.analysis.bundle import AnyBundle, Bundle
from app.analysis.fields.norms import FieldNorms
from app.analysis.measurements.scoring import MeasurementModel
from app.analysis.predictors.scorer import HEADLINE
from app.analysis.progression.discs.subtypes import SubtypeModel
from app.analysis.progression.history import HistoryModels
from app.analysis.progression.learned import ProgressionModel
from app.analysis.progression.readings.noise import NoiseModel
from app.analysis.topography.rim import RimModel
from app.analysis.topography.scoring import TopographyModel
from app.domain.access import Caller
from app.domain.errors import NotFound
from app.formats.bundles import BundleFiles, read_bundle
from app.services.models import bundles
from app.storage.tables import Clinic, ClinicModel, ValidationRow

_ACTIVE = (
    select(ClinicModel)
    .where(ClinicModel.activated_at.is_not(None))
    .order_by(ClinicModel.activated_at)
)
_PASSED = select(ValidationRow.version, ValidationRow.device).filter_by(passed=True)
_KEPT = 16
_loaded: dict[UUID, AnyBundle] = {}
"""By the row's id, which only its own clinic's queries can give."""


@dataclass(frozen=True, eq=False)
class Marks:
    """What reading an exam needs of the catalog."""

    validated: set[tuple[str, str]]
    subtypes: SubtypeModel


_marks: dict[UUID, tuple[int, Marks]] = {}
"""By clinic, with the revision that they are at least as new as."""


def marks_for(session: Session, caller: Caller) -> Marks:
    known = _marks.get(caller.clinic_id)
    if known is None or known[0] != caller.catalog_revision:
        catalog = Catalog(session)
        known = caller.catalog_revision, Marks(catalog.validated, catalog.subtypes().model)
        _marks[caller.clinic_id] = known
    return known[1]


def begin_change(session: Session) -> None:
    """Before any change to models or validations. It locks the clinic, so they run in turn."""
    own = update(Clinic).filter_by(id=session.info["clinic"])
    session.execute(own.values(catalog_revision=Clinic.catalog_revision + 1))


class Catalog:
    def __init__(self, session: Session) -> None:
        self._session = session

    @cached_property
    def in_use(self) -> list[ClinicModel]:
        rows = self._session.scalars(_ACTIVE)
        return list({row.slot: row for row in rows}.values())

    @cached_property
    def validated(self) -> set[tuple[str, str]]:
        """Pairs of a model's version and a device."""
        return {(version, device) for version, device in self._session.execute(_PASSED)}

    def of_kind(self, kind: str) -> list[AnyBundle]:
        """The best first."""
        own = [self._load(row) for row in self.in_use if row.kind == kind]
        shipped = [bundles.shipped(name) for name, each in bundles.SHIPPED.items() if each == kind]
        return sorted(own, key=_auroc, reverse=True) + shipped

    def topography(self) -> Bundle[TopographyModel]:
        return cast(Bundle[TopographyModel], self.of_kind("topography")[0])

    def subtypes(self) -> Bundle[SubtypeModel]:
        return cast(Bundle[SubtypeModel], self.of_kind("subtypes")[0])

    def field_norms(self) -> Bundle[FieldNorms]:
        return cast(Bundle[FieldNorms], self.of_kind("field_norms")[0])

    def for_histories(self) -> HistoryModels:
        forest = cast(Bundle[ProgressionModel], self.of_kind("progression")[0])
        noise = cast(Bundle[NoiseModel], self.of_kind("noise")[0])
        return HistoryModels(self.subtypes(), self.field_norms(), forest, noise)

    def rims(self) -> list[Bundle[RimModel]]:
        return cast(list[Bundle[RimModel]], self.of_kind("rim"))

    def for_measurements(self, kind: str, reads: str) -> list[Bundle[MeasurementModel]]:
        found = cast(list[Bundle[MeasurementModel]], self.of_kind(kind))
        return [bundle for bundle in found if bundle.model.reads == reads]

    def own(self, version: str) -> ClinicModel | None:
        return self._session.scalar(select(ClinicModel).filter_by(version=version))

    def find(self, version: str) -> AnyBundle:
        """Active or not. A shipped model also answers to its name."""
        if row := self.own(version):
            return self._load(row)
        for name in bundles.SHIPPED:
            if version in (name, bundles.shipped(name).version):
                return bundles.shipped(name)
        raise NotFound("no_such_model", "There is no such model.")

    def _load(self, row: ClinicModel) -> AnyBundle:
        if (bundle := _loaded.get(row.id)) is None:
            if len(_loaded) >= _KEPT:
                _loaded.clear()
            _loaded[row.id] = bundle = read_bundle(BundleFiles(row.manifest, row.arrays))
        return bundle


def _auroc(bundle: AnyBundle) -> float:
    evaluation = bundle.metrics.evaluation
    return evaluation.scores[HEADLINE].auroc.value if evaluation else 0.0
