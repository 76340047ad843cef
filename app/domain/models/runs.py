"""Models, their local validation, and the runs that train them, as callers read them."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from uuid import UUID

from pydantic import Field

from app.domain.inputs.parsing import Name
from app.domain.models.performance import Estimate, Evaluation
from app.domain.models.recipe_names import Recipe
from app.domain.models.recipes import Options
from app.domain.results import Category

LEAST_VALIDATED_PATIENTS = 30
_LEAST_AUROC, _LEAST_SPECIFICITY, _LEAST_SCORED = 0.75, 0.85, 0.8


class RunRequest(Options):
    recipe: Recipe
    name: Name | None = Field(None, description="Of the model. Default: local-RECIPE.")
    device: Name | None = Field(None, description="Train on this device's exams only.")


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class RunProgress:
    stage: str
    done: int
    total: int


@dataclass(frozen=True)
class Comparison:
    """The new and active models' AUROC, with DeLong's p, on patients neither was trained on."""

    patients: int
    auroc: Estimate
    active_auroc: Estimate
    active_model: str
    p_value: float


@dataclass(frozen=True)
class Run:
    """A run that trains the version `model`; or, if it has no `recipe`, validates that version."""

    id: UUID
    recipe: Recipe | None
    status: RunStatus
    created_at: datetime
    progress: RunProgress | None
    model: str | None
    comparison: Comparison | None
    failure: str | None


@dataclass(frozen=True)
class Validation:
    """A model's validation on one device's labelled exams. It passes if it has no `shortfalls`.

    A model of series is checked on all devices together, and has only `figures`, by title.
    """

    device: str | None
    passed: bool
    shortfalls: tuple[str, ...]
    patients: dict[str, int]
    auroc: Estimate | None = None
    sensitivity: Estimate | None = None
    specificity: Estimate | None = None
    figures: dict[str, dict[str, float]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, device: str | None, patients: dict[str, int], found: Evaluation | None
    ) -> "Validation":
        faults = [] if device else ["The exams name no device or manufacturer."]
        if min(patients.values()) < LEAST_VALIDATED_PATIENTS:
            faults.append(
                f"It needs {LEAST_VALIDATED_PATIENTS} patients in each class that the model can "
                "score and was not trained on."
            )
        if found is None:
            return cls(device, False, tuple(faults), patients)
        headline = found.scores["headline"]
        rates = found.cut_offs.get(Category.OUTSIDE_NORMAL_LIMITS, headline)
        scored = 1 - found.unusable / (found.unusable + sum(found.eyes.values()))
        figures = {
            "The AUROC's lower 95% limit": (headline.auroc.low, _LEAST_AUROC),
            "The specificity": (
                rates.specificity.value,
                _LEAST_SPECIFICITY if found.cut_offs else 0,
            ),
            "The sensitivity": (rates.sensitivity.value, 0.3),
            "The share of exams scored": (scored, _LEAST_SCORED),
        }
        faults += [
            f"{k} is {v:.2f}, under {least}." for k, (v, least) in figures.items() if v < least
        ]
        estimates = headline.auroc, rates.sensitivity, rates.specificity
        return cls(device, not faults, tuple(faults), patients, *estimates)
