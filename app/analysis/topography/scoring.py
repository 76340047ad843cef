"""The whole analysis of a disc's height map: quality checks, features and glaucoma score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from app.analysis.predictors.scorer import Scorer
from app.analysis.predictors.trees import Trees
from app.analysis.topography import pseudo_zernike
from app.analysis.topography.features import Features, extract
from app.analysis.topography.inspection import Inspection, inspect
from app.analysis.topography.quality.anatomy import AnatomyGate
from app.analysis.topography.wide_field import WideField
from app.analysis.topography.witnesses import Witness, compare
from app.domain.arrays import Floats
from app.domain.height_map import HeightMap
from app.domain.models.table import Table
from app.domain.results import Assessment, ModelInfo, Quality


@dataclass(frozen=True, eq=False)
class TopographyModel:
    """The trained model that checks and scores a disc's height map.

    `tree` is a C4.5 decision tree. `medians` holds median pseudo-Zernike coefficients by diagnosis.
    `healthy_um` holds three height maps: the 2.5th, 50th and 97.5th percentiles of healthy discs.
    """

    scorer: Scorer
    gate: AnatomyGate
    tree: Trees
    medians: dict[str, Floats]
    healthy_um: Floats
    kind: Literal["topography"] = "topography"


@dataclass(frozen=True, eq=False)
class Analysis:
    """A disc scan's quality, result and features. An unusable scan has no features."""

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


def analyse(
    scan: HeightMap, model: TopographyModel, info: ModelInfo, witnesses: Sequence[Witness] = ()
) -> Analysis:
    """Checks the quality of a disc's height map, and scores the disc for glaucoma.

    `witnesses` are other good scans of the same eye. A new scan that matches them cannot be of
    the other eye, so that check is skipped. If it matches them except for a new rim notch, it is
    never refused for its shape.
    """
    quality, inspection, features = screen(scan, model.gate)
    if witnesses and features and inspection.field:
        fits, is_notched = compare(witnesses, inspection.field, model.gate)
        if fits:
            gate = model.gate.only_warning() if is_notched else model.gate
            quality = Quality.of(gate.check(features.row, eye_confirmed=True) + inspection.findings)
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
    verdict = "glaucoma" if tree.score(row)[0] > 0 else "healthy"
    return *tests, f"So the decision tree classifies this disc as {verdict}."
