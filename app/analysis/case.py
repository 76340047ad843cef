"""A labelled exam, from a file or a clinic's records, as training and evaluation read it."""

from collections.abc import Mapping
from dataclasses import dataclass
from uuid import uuid4

from app.analysis.fields.norms import FieldNorms
from app.analysis.measurements import circles
from app.analysis.measurements.measurement import Measurement
from app.analysis.progression.readings.reading import Reading
from app.analysis.progression.readings.summaries import with_md
from app.analysis.topography.frame import StandardDisc
from app.analysis.topography.rim import with_age
from app.domain.exam import Kind
from app.domain.eye import Eye


@dataclass(frozen=True, eq=False)
class Case:
    """An exam with its diagnosis, for training or evaluating a model."""

    kind: Kind
    patient_id: str
    glaucoma: bool
    fingerprint: str  # A hash, by which a model's training exams are recognised.
    place: str  # Where the exam came from, in words for the user.
    usable: bool
    values: Mapping[str, float]  # The measurements, and any known age.
    disc: StandardDisc | None = None
    instrument: str = ""
    reading: Reading | None = None  # Set only for training models of progression.
    eye: Eye | None = None

    @classmethod
    def of_measurement(cls, measurement: Measurement, place: str) -> "Case":
        return cls(
            kind=Kind(measurement.kind),
            patient_id=measurement.patient_id,
            glaucoma=measurement.label == "glaucoma",
            fingerprint=measurement.content_sha256[:12],
            place=place,
            usable=measurement.quality.usable and circles.is_standard(measurement),
            values=with_age(measurement.training_values(), measurement.age_years),
            instrument=measurement.instrument,
        )

    @classmethod
    def in_a_series(cls, measurement: Measurement, place: str, norms: FieldNorms) -> "Case | None":
        """Makes a training case for progression models. Returns None for an unusable exam."""
        reading = measurement.reading(uuid4(), measurement.acquired_at.date())
        if not (reading and reading.is_usable):
            return None
        filing = Kind(measurement.kind), measurement.patient_id, False
        reading = with_md(reading, norms, measurement.age_years)
        return cls(*filing, measurement.content_sha256[:12], place, True, {}, reading=reading)
