"""Each figure is drawn once, for the pages, the PDFs and the API alike."""

from collections.abc import Callable

from matplotlib.figure import Figure

from app.reports.evidence import ExamEvidence, EyeEvidence
from app.reports.figures import disc, fields, rnfl, subtypes, timeline

OF_EXAM: dict[str, Callable[[ExamEvidence], Figure]] = {
    "disc": disc.topography,
    "departure": disc.departure,
    "residual": disc.residual,
    "sections": disc.sections,
    "scan": disc.scan,
    "rnfl": rnfl.sectors,
    "field": fields.plots,
}
OF_EYE: dict[str, Callable[[EyeEvidence], Figure]] = {
    "timeline": timeline.timeline,
    "change": disc.change,
    "field-change": fields.change,
    "subtypes": subtypes.path,
    "distance": subtypes.distance,
}


def draw(name: str, evidence: ExamEvidence | EyeEvidence) -> Figure:
    if isinstance(evidence, ExamEvidence):
        return OF_EXAM[name](evidence)
    return OF_EYE[name](evidence)
