"""A scan's stereometry, from its own contour or from another scan's."""

from dataclasses import dataclass
from uuid import UUID

import numpy as np

from app.analysis.progression.discs.contours import carried
from app.analysis.topography import stereometry
from app.analysis.topography.inspection import Inspection
from app.analysis.topography.wide_field import WideField
from app.domain.arrays import Floats
from app.domain.errors import InvalidInput
from app.domain.height_map import HeightMap
from app.domain.results import Stereometry


@dataclass(frozen=True, eq=False)
class Outlined:
    """An exam with a contour, which is about the centre of its `field`."""

    exam_id: UUID
    outline_mm: Floats
    field: WideField


def stereometry_of(
    scan: HeightMap,
    inspection: Inspection,
    drawn: list[tuple[float, float]] | None,
    source: Outlined | None = None,
) -> Stereometry | None:
    disc, field, surface = inspection.disc, inspection.field, inspection.surface
    if disc is None or field is None or surface is None:
        return None
    if drawn:
        contour, origin = stereometry.Contour.drawn(scan, drawn), None
    elif source is None:
        return None
    elif (points := carried(source.outline_mm, source.field, field)) is None:
        return Stereometry({}, [], source.exam_id, ("The scan does not match the outlined one.",))
    else:
        contour, origin = stereometry.Contour(points + disc.centre_mm), source.exam_id
    try:
        values = stereometry.measure(surface, contour)
    except InvalidInput as error:
        return Stereometry({}, [], origin, (error.detail,))
    outline = np.round(contour.outline_mm() - disc.centre_mm, 4)
    return Stereometry(values, [(x, y) for x, y in outline.tolist()], origin)
