"""Static perimetry."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

from app.analysis.assessing import Assessed, Models
from app.analysis.fields import grids, gross_loss
from app.analysis.fields.artefacts import artefact_in
from app.analysis.fields.assessment import assess_field, why_no_norms
from app.analysis.fields.checks import UNRELIABLE, field_findings
from app.analysis.fields.methods import SCREENING, other_methods
from app.analysis.fields.norms import FieldNorms, places_with_norms
from app.analysis.measurements.measurement import FIXED_LIMITS, Measurement, Ranges
from app.analysis.progression.readings import layouts
from app.analysis.progression.readings.measures import FIELD, Measure
from app.analysis.progression.readings.reading import Values
from app.domain.inputs.measurements import MD
from app.domain.results import Assessment, Category, Doubt, Finding
from app.domain.visual_field import Deviation, FieldAnalysis, Reliability

_LEAST_POINTS = 10
_CENTRAL_REACH_DEGREES = 12
_GROSS_MD_DB = -6


class VisualField(Measurement):
    RANGES: ClassVar[Ranges] = {"psd_db": (0, 25), "vfi_percent": (0, 100)}
    MEASURES = (FIELD,)

    @classmethod
    def parts_seen(cls, stored: Mapping[str, Any]) -> frozenset[str]:
        reach = max(abs(point["x_deg"]) for point in stored["points"])
        return frozenset(["wide field" if reach > _CENTRAL_REACH_DEGREES else "central field"])

    def require_content(self) -> None:
        if len(self.points) < _LEAST_POINTS:
            raise ValueError(f"points is missing, or holds fewer than {_LEAST_POINTS}")
        if len({grids.place_of(p.x_deg, p.y_deg) for p in self.points}) < len(self.points):
            raise ValueError("points holds a place twice")

    def needs_orientation(self) -> bool:
        return True

    def content(self) -> dict[str, Any]:
        """The points, ignoring orientation: a field resent with another one is the same field."""
        return {"points": sorted((abs(p.x_deg), p.y_deg, p.db) for p in self.points)}

    def training_values(self) -> dict[str, float]:
        if self.stimulus_size not in (None, "III") or other_methods(self):
            return self.values
        points, places = grids.sensitivities(self), zip(grids.NAMES, grids.PLACES, strict=True)
        return {name: points[place] for name, place in places if place in points}

    def test_faults(self) -> Iterator[Finding]:
        return field_findings(self)

    def followed(self) -> Mapping[Measure, Values | None]:
        if SCREENING in other_methods(self):
            return {}
        points, test = (
            grids.sensitivities(self),
            (self.stimulus_size or "III", *other_methods(self)),
        )
        return {FIELD: Values(layouts.of_field(tuple(points)), dict(points.items()), test)}

    def doubt(self, earlier: Sequence[Self], models: Models) -> Doubt | None:
        """A likely artefact. The same shape on two fields in a row is taken to be real."""
        method = self.stimulus_size or "III", other_methods(self)
        alike = [e for e in earlier[-4:] if (e.stimulus_size or "III", other_methods(e)) == method]
        norms = models.field_norms().model
        found = self._artefact(alike, norms)
        before = found and alike and alike[-1]._artefact(alike[:-1], norms)
        return None if found and before and before.code == found.code else found

    def _artefact(self, earlier: Sequence[Self], norms: FieldNorms) -> Doubt | None:
        points = grids.sensitivities(self)
        if earlier:
            # The worse of the last two at each point, so that no old loss is called an artefact.
            last, other = (grids.sensitivities(each) for each in (earlier[-1], earlier[-2:][0]))
            expected = {place: min(db, other.get(place, db)) for place, db in last.items()}
        elif why_no_norms(self, self.age_years):
            return None
        else:
            places = places_with_norms(points)
            normal_db = norms.on(places).expected_db(self.age_years or 0)
            expected = dict(zip(places, normal_db, strict=True))
        return artefact_in(points, expected, self.false_negative_rate)

    def model_versions(self, models: Models) -> list[str]:
        return [models.field_norms().version, FIXED_LIMITS]

    def assess(self, models: Models) -> Assessed:
        """Assesses the field. An unreliable one keeps its points, but gets no indices."""
        quality, norms = self.quality(), models.field_norms()
        analysis, assessment = assess_field(self, norms.model, norms.info)
        if assessment.category is Category.CANNOT_ASSESS and (loss := self._gross(norms.model)):
            assessment = Assessment.by_rule(Category.OUTSIDE_NORMAL_LIMITS, loss)
        if not quality.usable:
            points = [Deviation(p.x_deg, p.y_deg, p.db) for p in analysis.points]
            analysis = FieldAnalysis(analysis.grid, points)
            assessment = Assessment.refused(quality.refusals, None)
        reliable = all(finding.code != UNRELIABLE for finding in quality.findings)
        rates = self.false_positive_rate, self.false_negative_rate, self.fixation_loss_rate
        analysis = replace(analysis, reliability=Reliability(reliable, *rates))
        return Assessed(quality, assessment, {"visual_field": analysis})

    def _gross(self, norms: FieldNorms) -> str | None:
        """Describes loss that is abnormal even where the norms do not apply."""
        points, methods = grids.sensitivities(self), other_methods(self)
        if self.values.get(MD, 0) <= _GROSS_MD_DB:
            return f"The perimeter's own MD is {_GROSS_MD_DB} dB or worse."
        if self.device_hemifield == "outside_normal_limits":
            return "The perimeter's own hemifield test is outside normal limits."
        if SCREENING in methods:
            return None
        if methods or self.stimulus_size in ("I", "II"):
            return gross_loss.by_unseen_points(points)
        return gross_loss.by_lenient_norms(points, norms)
