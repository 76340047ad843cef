"""The nerve fibre layer round the disc."""

import numpy as np
from matplotlib.figure import Figure

from app.reports.figures.canvas import COLOURS, SMALL
from app.reports.figures.fundus import at, panel
from app.reports.presenters.oct import RNFL_RINGS
from app.reports.views import ExamView


def sectors(view: ExamView) -> Figure:
    values, healthy = view.values, view.healthy
    ring = next(each for each in RNFL_RINGS if each.keys() <= values.keys())
    drawn, axes = panel(view.exam.eye, "RNFL thickness (µm)", 1)
    for name, (start, end) in ring.items():
        span = np.linspace(start, end, 30)
        outline = np.hstack([at(span, 1), at(span[::-1], 0.4)])
        thin = name in healthy and values[name] < healthy[name][0]
        axes.fill(
            *outline, facecolor=COLOURS[4] if thin else "0.93", edgecolor="0.3", linewidth=0.6,
            hatch="///" if thin else None,
        )  # fmt: skip
        x, y = map(float, at(span.mean(), 0.72))
        limit = f"\n({healthy[name][0]:.0f})" if name in healthy else ""
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 1} if thin else None
        axes.text(x, y, f"{values[name]:.0f}{limit}", ha="center", va="center", bbox=backing)
    if whole := values.get("rnfl_g_um"):
        axes.text(0, 0, f"Global\n{whole:.0f}", ha="center", va="center", weight="bold")
    by_age = view.exam.age_years and view.exam.assessment and view.exam.assessment.percentiles
    age = "this" if by_age else "any"
    note = f"Hatched: thinner than 97.5% of healthy\neyes of {age} age, whose limit is in brackets"
    drawn.supxlabel(note if healthy.keys() & ring else "No healthy range applies", fontsize=SMALL)
    return drawn
