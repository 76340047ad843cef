"""The whole analysis of one topography."""

from dataclasses import dataclass, replace
from typing import Literal

from app.analysis.predictors.scorer import Scorer
from app.analysis.predictors.trees import Trees
from app.analysis.topography import pseudo_zernike
from app.analysis.topography.features import Features, extract
from app.analysis.topography.inspection import Inspection, inspect
from app.analysis.topography.quality.anatomy import AnatomyGate
from app.analysis.topography.wide_field import WideField
from app.domain.arrays import Floats
from app.domain.height_map import HeightMap
from app.domain.models.table import Table
from app.domain.results import Assessment, ModelInfo, Quality


@dataclass(frozen=True, eq=False)
class TopographyModel:
    """The disc model. `tree` is C4.5's; `medians`, each class's median pseudo-Zernike terms.

    `healthy_um` has three layers on the standard frame's grid: the 2.5th, 50th and 97.5th
    percentiles of healthy discs' heights.
    """

    scorer: Scorer
    gate: AnatomyGate
    tree: Trees
    medians: dict[str, Floats]
    healthy_um: Floats
    kind: Literal["topography"] = "topography"


@dataclass(frozen=True, eq=False)
class Analysis:
    """A scan's results. An unusable scan has no features, since they would mislead."""

    quality: Quality
    assessment: Assessment
    inspection: Inspection
    features: Features | None = None

    @property
    def field(self) -> WideField | None:
        return self.inspection.field if self.features else None


def screen(scan: HeightMap, gate: AnatomyGate) -> tuple[Quality, Inspection, Features | None]:
    inspection = inspect(scan)
    features = extract(inspection.disc) if inspection.disc else None
    learned = gate.check(features.row, scan.eye_confirmed) if features else []
    return Quality.of(learned + inspection.findings), inspection, features


def analyse(scan: HeightMap, model: TopographyModel, info: ModelInfo) -> Analysis:
    quality, inspection, features = screen(scan, model.gate)
    if features is None or not quality.usable:
        return Analysis(quality, Assessment.refused(quality.refusals, info), inspection)
    assessment = model.scorer.assess(features.row, info)
    rules = _rules(model.tree, features.row)
    return Analysis(quality, replace(assessment, rules=rules), inspection, features)


def _rules(tree: Trees, row: Table) -> tuple[str, ...]:
    tests = [
        f"The {pseudo_zernike.in_words(name)} ({name}) is {value:.1f} um, which is "
        f"{'at most' if value <= limit else 'above'} {limit:.1f} um."
        for name, value, limit in tree.path(row)
    ]
    return *tests, f"So the tree says {'glaucoma' if tree.score(row)[0] > 0 else 'healthy'}."
