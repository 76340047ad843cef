"""A labelled exam, from a file or a clinic's records, as training and evaluation read it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass

from app.analysis.fields import grids
from app.analysis.measurements.checks import quality_of, standard_values
from app.analysis.measurements.scoring import is_usual_circle
from app.analysis.progression.readings.reading import Reading
from app.analysis.topography.frame import StandardDisc
from app.analysis.topography.rim import AGE, rim_values
from app.domain.exam import Kind
from app.domain.inputs.measurements import MeasurementFields


@dataclass(frozen=True, eq=False)
class Case:
    """`fingerprint` tells whether a model has seen it, and `place` tells a user where it is.

    `values` are a measurement's, or a topography's stereometry; and the age, if it is known.
    Only an exam that is read as part of a series has a `reading`.
    """

    kind: Kind
    patient_id: str
    glaucoma: bool
    fingerprint: str
    place: str
    usable: bool
    values: Mapping[str, float]
    disc: StandardDisc | None = None
    instrument: str = ""
    reading: Reading | None = None

    @classmethod
    def of_measurement(cls, measurement: MeasurementFields, place: str) -> "Case":
        digest = hashlib.sha256(json.dumps(measurement.content()).encode()).hexdigest()
        values = rim_values(standard_values(measurement))
        if measurement.points and measurement.stimulus_size in (None, "III"):
            points, places = (
                grids.sensitivities(measurement),
                zip(grids.NAMES, grids.PLACES, strict=True),
            )
            values = {name: points[place] for name, place in places if place in points}
        return cls(
            kind=Kind(measurement.kind),
            patient_id=measurement.patient_id,
            glaucoma=measurement.label == "glaucoma",
            fingerprint=digest[:12],
            place=place,
            usable=quality_of(measurement).usable and is_usual_circle(measurement.circle_mm),
            values=with_age(values, measurement.age_years),
            instrument=measurement.instrument,
        )


def with_age(values: Mapping[str, float], age_years: float | None) -> dict[str, float]:
    return dict(values) if age_years is None else {**values, AGE: age_years}
