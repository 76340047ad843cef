"""The figures by name. Each has one function, for the pages, the PDFs and the API alike."""

from collections.abc import Callable

from matplotlib.figure import Figure

from app.reports.figures import disc, fields, profile, rnfl, subtypes, timeline
from app.reports.views import ExamView, EyeView

OF_EXAM: dict[str, Callable[[ExamView], Figure]] = {
    "disc": disc.topography,
    "departure": disc.departure,
    "residual": disc.residual,
    "sections": disc.sections,
    "scan": disc.scan,
    "rnfl": rnfl.sectors,
    "profile": profile.thickness,
    "field": fields.plots,
}
OF_EYE: dict[str, Callable[[EyeView], Figure]] = {
    "timeline": timeline.timeline,
    "change": disc.change,
    "field-change": fields.change,
    "subtypes": subtypes.path,
    "distance": subtypes.distance,
}


def draw(name: str, view: ExamView | EyeView) -> Figure:
    if isinstance(view, ExamView):
        return OF_EXAM[name](view)
    return OF_EYE[name](view)
