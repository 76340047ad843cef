"""Structure beside function: each sector of the disc, inside the field that it serves."""

import numpy as np

from app.domain.eye import SECTOR_SPANS
from app.reports import by_sector, wording
from app.reports.figures.fundus import BELOW, Fundus, polar
from app.reports.figures.svg import INK, Panel
from app.reports.views import EyeView


def rings(view: EyeView) -> list[Panel]:
    panel, keys = Fundus(view.history.eye, "Structure and function", height=276), []
    places = {"Inner": (0.16, 0.62), "Outer": (0.62, 1)}
    for (place, radii), ring in zip(places.items(), by_sector.rings(view), strict=True):
        keys.append(f"{place}: {ring.name} ({ring.unit}), {wording.day(ring.day)}")
        for sector, each in ring.sectors.items():
            span = SECTOR_SPANS[sector]
            panel.wedge(span, *radii, marked=each.is_low)
            x, y = panel.at(polar(np.mean(span), radii[1] - 0.18))
            panel.text(x, y, f"{each.value:z.0f}")
            if each.loss:
                panel.marks((x, y - 9), "triangle", 3, fill=INK)
    panel.caption(BELOW + 2, *keys, "Bordered: below healthy limits", "Triangle: worsening")
    return [panel]
