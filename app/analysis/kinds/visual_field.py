"""Static perimetry: a visual field with all its points, or only its global indices, such as MD."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import inf
from statistics import median
from typing import Any, ClassVar, Self

from app.analysis.assessing import Assessed, Models
from app.analysis.fields import grids, gross_loss, own_normals, scales
from app.analysis.fields.artefacts import artefact_in
from app.analysis.fields.assessment import assess_field, why_no_norms
from app.analysis.fields.checks import UNRELIABLE, field_findings, index_findings
from app.analysis.fields.indices_alone import assess_indices
from app.analysis.fields.methods import SCREENING, other_methods
from app.analysis.fields.norms import FieldNorms, places_with_norms
from app.analysis.measurements.measurement import FIXED_LIMITS, Measurement, Ranges
from app.analysis.progression.readings import layouts
from app.analysis.progression.readings.measures import FIELD, MEAN_DEVIATION, Measure
from app.analysis.progression.readings.reading import Values, overall_only
from app.domain.inputs.measurements import MD, PSD, VFI
from app.domain.results import Assessment, Category, Doubt, Finding
from app.domain.visual_field import Deviation, FieldAnalysis, Place, Reliability

_LEAST_POINTS = 10
_CENTRAL_REACH_DEGREES = 12
_GROSS_MD_DB, _USUAL_AGE = -6, 65


class VisualField(Measurement):
    RANGES: ClassVar[Ranges] = {PSD: (0, 25), VFI: (0, 100)}
    MEASURES = (FIELD, MEAN_DEVIATION)

    @classmethod
    def parts_seen(cls, stored: Mapping[str, Any]) -> frozenset[str]:
        """Names the areas that a visual field tested, and says whether it has point thresholds.

        A later test replaces an earlier result only if it tested as much. So a bare MD cannot hide
        a defect that earlier thresholds showed.
        """
        if not stored.get("points"):
            return frozenset(["wide field"])
        is_wide = max(abs(point["x_deg"]) for point in stored["points"]) > _CENTRAL_REACH_DEGREES
        return frozenset(["wide field", "points"] if is_wide else ["central field"])

    @cached_property
    def sensitivities(self) -> dict[Place, float]:
        return grids.sensitivities(self)

    def require_content(self) -> None:
        if not self.points and MD not in self.values:
            raise ValueError("points is missing, and a field without them needs md_db")
        if 0 < len(self.points) < _LEAST_POINTS:
            raise ValueError(f"a visual field needs at least {_LEAST_POINTS} points")
        if len(grids.places_of(self)) < len(self.points):
            raise ValueError("the field lists a place twice: give each x and y only once")

    def needs_orientation(self) -> bool:
        return bool(self.points)

    def content(self) -> dict[str, Any]:
        """The data by which duplicate visual fields are recognised, even if one is mirrored."""
        if not self.points:
            return {"kind": self.kind, "values": dict(sorted(self.values.items()))}
        return {"points": sorted((abs(p.x_deg), p.y_deg, p.db) for p in self.points)}

    def training_values(self) -> dict[str, float]:
        if self.stimulus_size not in (None, "III") or other_methods(self):
            return self.values
        points, places = self.sensitivities, zip(grids.NAMES, grids.PLACES, strict=True)
        return {name: points[place] for name, place in places if place in points}

    def plausible(self) -> Ranges:
        ranges = self.ranges()
        # With no points, `index_findings` checks for too high an MD, and names the likely cause.
        return ranges if self.points else ranges | {MD: (ranges[MD][0], inf)}

    def test_faults(self) -> Iterator[Finding]:
        return field_findings(self) if self.points else index_findings(self)

    @classmethod
    def made_comparable(cls, exams: Sequence[Self], models: Models) -> Sequence[Self]:
        """Corrects an eye's fields for a perimeter that reads higher than Papilla's norms."""
        norms, by_scale = models.field_norms().model, defaultdict[float, list[float]](list)
        for each in exams:
            age = each.age_years or _USUAL_AGE
            if each.points and (db := own_normals.excess_db(each, norms, age)):
                by_scale[scales.scale_shift_db(each)].append(db)
        if not by_scale:
            return exams
        return [e._lowered(median(by_scale[scales.scale_shift_db(e)] or [0])) for e in exams]

    def _lowered(self, db: float) -> Self:
        # A point that was seen stays just above the perimeter's 0, which means not seen.
        points = (replace(p, db=max(p.db - db, 0.01)) if p.db > 0 else p for p in self.points)
        return self.but(points=tuple(points))

    def followed(self) -> Mapping[Measure, Values | None]:
        if SCREENING in other_methods(self):
            return {}
        test = (self.stimulus_size or "III", *other_methods(self))
        if not self.points:
            return {MEAN_DEVIATION: overall_only(self.values[MD], test)}
        points = self.sensitivities
        return {FIELD: Values(layouts.of_field(tuple(points)), dict(points.items()), test)}

    def doubt(self, earlier: Sequence[Self], models: Models) -> Doubt | None:
        """Checks whether a field's loss looks like an artefact, such as a drooping lid.

        If two fields in a row show the same loss, it counts as real.
        """
        if not self.points:
            return None
        method = self.stimulus_size or "III", other_methods(self)
        alike = [e for e in earlier[-4:] if (e.stimulus_size or "III", other_methods(e)) == method]
        norms = models.field_norms().model
        found = self._artefact(alike, norms)
        before = found and alike and alike[-1]._artefact(alike[:-1], norms)
        return None if found and before and before.code == found.code else found

    def _artefact(self, earlier: Sequence[Self], norms: FieldNorms) -> Doubt | None:
        points = self.sensitivities
        if earlier:
            # The worse of the last two at each point, so that no old loss is called an artefact.
            last, other = (each.sensitivities for each in (earlier[-1], earlier[-2:][0]))
            expected = {place: min(db, other.get(place, db)) for place, db in last.items()}
        elif why_no_norms(self, self.age_years):
            return None
        else:
            places = places_with_norms(tuple(points))
            normal_db = norms.on(places).expected_db(self.age_years or 0)
            expected = dict(zip(places, normal_db, strict=True))
        return artefact_in(points, expected, self.false_negative_rate)

    def model_versions(self, models: Models) -> list[str]:
        return [models.field_norms().version, FIXED_LIMITS]

    def assess(self, models: Models) -> Assessed:
        """Assesses the field. An unreliable field is shown with its thresholds but no indices."""
        quality, norms = self.quality, models.field_norms()
        if self.points:
            excess_db = own_normals.excess_db(self, norms.model, self.age_years)
            analysis, assessment = assess_field(self, norms.model, norms.info, excess_db)
        else:
            analysis, assessment = assess_indices(self, norms.model, norms.info)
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
        points, methods = self.sensitivities, other_methods(self)
        if self.values.get(MD, 0) <= _GROSS_MD_DB:
            return f"The perimeter's own MD is {_GROSS_MD_DB} dB or worse."
        if self.device_hemifield == "outside_normal_limits":
            return "The perimeter's own hemifield test is outside normal limits."
        if SCREENING in methods or not points:
            return None
        if methods or self.stimulus_size in ("I", "II"):
            return gross_loss.by_unseen_points(points)
        return gross_loss.by_lenient_norms(points, norms)
