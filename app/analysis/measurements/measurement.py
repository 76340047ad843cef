"""The base class for exams that consist of numbers, such as OCT values or a visual field."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from difflib import get_close_matches
from functools import cache, cached_property
from typing import Any, ClassVar, Self
from uuid import UUID

from pydantic import model_validator

from app.analysis.assessing import Assessed, Models
from app.analysis.bundle import Bundle
from app.analysis.fields.checks import UNRELIABLE
from app.analysis.measurements.scoring import MeasurementModel
from app.analysis.progression.readings.layouts import WHOLE
from app.analysis.progression.readings.measures import Measure
from app.analysis.progression.readings.reading import Reading, Values, overall_only
from app.domain.exam import Kind
from app.domain.eye import Eye
from app.domain.history import NoisyReason
from app.domain.inputs.measurements import MD, PSD, MeasurementFields
from app.domain.results import Action, Assessment, Category, Doubt, Finding, Quality, Verdict

Ranges = dict[str, tuple[float, float]]

LEAST_SIGNAL = {"heidelberg": 15.0, "zeiss": 6.0}
FIXED_LIMITS = "limits-2"
"""The version of the fixed limits for gross damage. Each result stores the version it used."""


class Measurement(MeasurementFields):
    """An exam that consists of numbers. Each kind lists its values' plausible ranges in `RANGES`.

    `MEASURES` are the quantities that are followed over time. If `MAKERS_DIFFER`, a model is valid
    only for the device makers that it was trained on.
    """

    RANGES: ClassVar[Ranges]
    MEASURES: ClassVar[tuple[Measure, ...]]
    MAKERS_DIFFER: ClassVar[bool] = True
    HAS_METHOD: ClassVar[bool] = False

    @classmethod
    @cache
    def ranges(cls) -> Ranges:
        return cls.RANGES | {MD: (-40, 10)}

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        for name in sorted(self.values.keys() - self.ranges().keys()):
            hint = "".join(f"; is it {n}" for n in get_close_matches(name[:40], self.ranges(), 1))
            raise ValueError(f"values.{name[:40]} is not a known value for {self.kind} exams{hint}")
        self.require_content()
        if self.method and not self.HAS_METHOD:
            raise ValueError("method can be given only for a tonometry exam")
        if self.device_category and self.kind != Kind.OCT:
            raise ValueError("device_category can be given only for an OCT exam")
        if self.rnfl_profile_um and not any(name.startswith("rnfl") for name in self.values):
            raise ValueError("rnfl_profile_um can be given only together with an OCT's RNFL values")
        if self.eye is Eye.OS and self.orientation is None and self.needs_orientation():
            raise ValueError("orientation is missing: a left eye needs as_tested or right_eye")
        return self

    @classmethod
    def parts_seen(cls, stored: Mapping[str, Any]) -> frozenset[str]:
        """Names the parts of the eye that an exam tested.

        A later exam replaces this exam's result only for the parts that both tested.
        """
        return frozenset([WHOLE])

    def require_content(self) -> None:
        if self.points:
            raise ValueError("points can be given only for a visual field")
        if not self.values.keys() - {MD}:
            raise ValueError("values is missing: send at least one measured value")

    def needs_orientation(self) -> bool:
        return False

    def content(self) -> dict[str, Any]:
        """The values that identify a duplicate among exams of the same eye and time."""
        values = {name: value for name, value in sorted(self.values.items()) if name != MD}
        return {"kind": self.kind, "values": values}

    @property
    def content_sha256(self) -> str:
        return hashlib.sha256(json.dumps(self.content()).encode()).hexdigest()

    @property
    def is_distinctive(self) -> bool:
        """True if the exam has too many values for another exam to match them all by chance."""
        numbers = [p.db for p in self.points] or [*self.content()["values"].values()]
        return len(numbers) >= 6 and len(set(numbers)) >= 5

    @cached_property
    def standard_values(self) -> dict[str, float]:
        """The exam's values, in the standard form that quality checks and models read."""
        return self.values

    def training_values(self) -> dict[str, float]:
        return self.standard_values

    @cached_property
    def quality(self) -> Quality:
        return self.checked()

    def checked(self) -> Quality:
        implausible = list(self._implausible())
        return Quality.of([*(implausible or self.contradictions()), *self.test_faults()])

    def contradictions(self) -> Iterator[Finding]:
        """Finds values of an exam that are each plausible but contradict one another."""
        yield from ()

    def test_faults(self) -> Iterator[Finding]:
        """Finds faults in how the test was taken, such as a weak scan signal."""
        least, signal = LEAST_SIGNAL.get(self.instrument, 0.0), self.signal_quality
        if signal is not None and signal < least:
            text = f"The scan's signal quality is {signal:g}, under {least:g}."
            text += " A weak signal makes layers look thinner than they are."
            yield Finding("weak_signal", Action.RETAKE, Verdict.UNUSABLE, text, signal, least)

    def followed(self) -> Mapping[Measure, Values | None]:
        """The exam's values for each quantity that is followed over time."""
        stated = (each for each in self.MEASURES if each.followed in self.values)
        return {each: overall_only(self.values[each.followed]) for each in stated}

    @classmethod
    def made_comparable(cls, exams: Sequence[Self], models: Models) -> Sequence[Self]:
        """Adjusts an eye's exams of one kind so that they can be compared over time."""
        return exams

    def reading(self, exam_id: UUID, day: date) -> Reading | None:
        """Converts the exam for progression analysis. None if it has no value to follow."""
        if not (followed := {measure: v for measure, v in self.followed().items() if v}):
            return None
        codes = {f.code for f in self.quality.findings if f.severity is Verdict.UNUSABLE}
        can_be_overruled = codes <= {UNRELIABLE, "weak_signal"}
        fault = NoisyReason.UNRELIABLE if can_be_overruled else NoisyReason.UNUSABLE
        return Reading(
            self, followed, fault if codes else None, psd_db=self.values.get(PSD),
            exam_id=exam_id, acquired_at=self.acquired_at, day=day, device=self.device,
        )  # fmt: skip

    def doubt(self, earlier: Sequence[Self], models: Models) -> Doubt | None:
        """Looks for an artefact or swelling, by comparing the exam with the eye's earlier ones."""
        return None

    def model_versions(self, models: Models) -> list[str]:
        chosen = (self._best(models, task) for task in ("diagnosis", "severity"))
        return [*(bundle.version if bundle else "none" for bundle in chosen), FIXED_LIMITS]

    def assess(self, models: Models) -> Assessed:
        quality, values = self.quality, self.standard_values
        if not quality.usable:
            return Assessed(quality, Assessment.refused(quality.refusals, None))
        if bundle := self._best(models, "diagnosis"):
            found = bundle.model.assess(values, self.age_years, bundle.info)
            found = self._with_unscored_thinning(found, bundle.model, models)
            grader = self._best(models, "severity")
            if grader and found.category in (Category.BORDERLINE, Category.OUTSIDE_NORMAL_LIMITS):
                found = replace(found, severity=grader.model.severity(values, grader.info))
        else:
            found = Assessment.refused((self._why_unscored(models),), None)
        return Assessed(quality, self.with_fixed_limits(found), features={"values": values})

    def with_fixed_limits(self, found: Assessment) -> Assessment:
        """Rates an exam as abnormal, whatever the model says, if it shows gross damage."""
        return found

    def _with_unscored_thinning(
        self, found: Assessment, model: MeasurementModel, models: Models
    ) -> Assessment:
        """Checks every OCT value against age norms, including those that `model` ignores."""
        for other in self._candidates(models, "diagnosis"):
            if (ageing := other.model.ageing) and other.model.instruments == model.instruments:
                found = ageing.applied(found, self.standard_values, self.age_years)
        if found.category is Category.WITHIN_NORMAL_LIMITS and (why := self.ignored_by(model)):
            return Assessment.refused((why,), None)
        return found

    def ignored_by(self, model: MeasurementModel) -> str | None:
        """Explains why `model` may not call this exam normal: it ignores an essential value."""
        return None

    def plausible(self) -> Ranges:
        return self.ranges()

    def _implausible(self) -> Iterator[Finding]:
        for name, (low, high) in self.plausible().items():
            if not low <= (value := self.standard_values.get(name, low)) <= high:
                text = f"{name} is {value:g}, outside {low:g} to {high:g}. Check it and its unit."
                yield misstated("implausible_value", text, value, low if value < low else high)

    def _candidates(self, models: Models, task: str) -> list[Bundle[MeasurementModel]]:
        return [bundle for bundle in models.of_kind(task) if bundle.model.reads == self.kind]

    def _best(self, models: Models, task: str) -> Bundle[MeasurementModel] | None:
        able = (b for b in self._candidates(models, task) if not self._objection(models, b))
        return next(able, None)

    def _objection(self, models: Models, bundle: Bundle[MeasurementModel]) -> str | None:
        validated = models.is_validated(bundle.version, self.device or self.manufacturer)
        return bundle.model.objection(self, self.standard_values, validated)

    def _why_unscored(self, models: Models) -> str:
        if not (bundles := self._candidates(models, "diagnosis")):
            return f"There is no model for {self.kind} exams. Train one on labelled exams."
        nearest = min(bundles, key=lambda bundle: len(bundle.model.lacks(self.standard_values)))
        return self._objection(models, nearest) or ""


def unlike_its_sectors(
    values: Mapping[str, float], sums: Mapping[str, float], slack: float = 0
) -> Iterator[Finding]:
    for name, value in sums.items():
        if abs(values[name] - value) > max(0.1 * value, slack):
            text = f"{name} is {values[name]:g}, but its sectors give {value:.4g}. Check them."
            yield misstated("inconsistent_values", text, values[name], value)


def larger_than_whole(values: Mapping[str, float], wholes: Mapping[str, str]) -> Iterator[Finding]:
    for part, whole in wholes.items():
        if whole in values and values.get(part, 0) > 1.02 * (limit := values[whole]):
            text = f"{part} ({values[part]:g}) cannot be more than {whole} ({limit:g}). Check both."
            yield misstated("inconsistent_values", text, values[part], limit)


def misstated(code: str, detail: str, measured: float, limit: float) -> Finding:
    return Finding(code, Action.FIX_METADATA, Verdict.UNUSABLE, detail, measured, limit)
