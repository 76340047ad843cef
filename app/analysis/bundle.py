"""A model with all that must be known about it."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from app.analysis.progression.subtypes import SubtypeModel
from app.analysis.topography.scoring import TopographyModel
from app.domain.performance import SubtypeRecord, TrainingRecord
from app.domain.results import ModelInfo

Model = TypeVar("Model")
Record = TypeVar("Record")


@dataclass(frozen=True)
class Provenance:
    """`trained_on` is one sentence, and appears with every score."""

    trained_on: str
    credit: str = "Not stated."
    terms: str = "Not stated."
    limits: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Bundle(Generic[Model, Record]):
    """`version` is a digest of the model. `training_maps` holds the fingerprint of each."""

    name: str
    version: str
    frame: str
    seed: int
    provenance: Provenance
    metrics: Record
    training_maps: tuple[str, ...]
    model: Model

    @property
    def info(self) -> ModelInfo:
        return ModelInfo(self.name, self.version, self.provenance.trained_on)


TopographyBundle = Bundle[TopographyModel, TrainingRecord]
SubtypeBundle = Bundle[SubtypeModel, SubtypeRecord]
AnyBundle = TopographyBundle | SubtypeBundle
