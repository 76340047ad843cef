"""The whole analysis of one topography."""

import math
from dataclasses import dataclass
from typing import Literal

from app.analysis.predictors.forms import Predictor
from app.analysis.topography.features import Features, extract
from app.analysis.topography.inspection import inspect
from app.analysis.topography.quality.anatomy import AnatomyGate
from app.analysis.topography.wide_field import WideField
from app.domain.height_map import HeightMap
from app.domain.results import Assessment, Category, ModelInfo, Quality, Verdict
from app.domain.table import Table

_MAX_LOG_ODDS = math.log(999)
"""A few hundred training eyes cannot support more certainty than this."""


@dataclass(frozen=True, eq=False)
class Headline:
    """Log odds of glaucoma at even prior odds, and the log odds at which categories change."""

    predictor: Predictor
    borderline_above: float
    outside_above: float

    def category(self, log_odds: float) -> Category:
        if log_odds > self.outside_above:
            return Category.OUTSIDE_NORMAL_LIMITS
        if log_odds > self.borderline_above:
            return Category.BORDERLINE
        return Category.WITHIN_NORMAL_LIMITS


@dataclass(frozen=True, eq=False)
class TopographyModel:
    headline: Headline
    classifiers: dict[str, Predictor]
    gate: AnatomyGate
    kind: Literal["topography"] = "topography"


@dataclass(frozen=True, eq=False)
class Analysis:
    """An unusable scan has no features: numbers measured on it would mislead."""

    quality: Quality
    assessment: Assessment
    features: Features | None = None
    field: WideField | None = None


def analyse(scan: HeightMap, model: TopographyModel, info: ModelInfo) -> Analysis:
    inspection = inspect(scan)
    if inspection.disc is None:
        return _refusal(Quality.of(inspection.findings), info)
    features = extract(inspection.disc)
    quality = Quality.of(inspection.findings + model.gate.check(features.row))
    if not quality.usable:
        return _refusal(quality, info)
    return Analysis(quality, _assess(features.row, model, info), features, inspection.field)


def probability(log_odds: float) -> float:
    return round(1 / (1 + math.exp(-_bounded(log_odds))), 4)


def _bounded(log_odds: float) -> float:
    if not math.isfinite(log_odds):
        raise ArithmeticError("a model gave a score that is not a number")
    return min(max(log_odds, -_MAX_LOG_ODDS), _MAX_LOG_ODDS)


def _assess(row: Table, model: TopographyModel, info: ModelInfo) -> Assessment:
    log_odds = float(model.headline.predictor.score(row)[0])
    return Assessment(
        category=model.headline.category(log_odds),
        probability=probability(log_odds),
        likelihood_ratio=float(f"{math.exp(_bounded(log_odds)):.4g}"),
        scores={name: probability(p.score(row)[0]) for name, p in model.classifiers.items()},
        reasons=(),
        model=info,
    )


def _refusal(quality: Quality, info: ModelInfo) -> Analysis:
    reasons = tuple(f.detail for f in quality.findings if f.severity is Verdict.UNUSABLE)
    return Analysis(quality, Assessment(Category.CANNOT_ASSESS, None, None, {}, reasons, info))
