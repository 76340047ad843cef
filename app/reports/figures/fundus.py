"""Axes that take right-eye layout, and show each eye as a clinician sees its fundus."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from app.domain.arrays import Floats
from app.domain.eye import Eye
from app.reports.figures.canvas import SMALL, figure


def panel(eye: Eye, title: str, radius: float) -> tuple[Figure, Axes]:
    drawn = figure(2.7, 3.05)
    axes, reach = drawn.add_subplot(), 1.17 * radius
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.set_title(f"{title}, {eye}", fontsize=SMALL + 1)
    axes.set_axis_off()
    if eye is Eye.OS:
        axes.invert_xaxis()
    for k, letter in enumerate("TSNI"):
        x, y = at(90 * k, 1.1 * radius)
        axes.text(float(x), float(y), letter, ha="center", va="center", weight="bold")
    return drawn, axes


def at(degrees: Floats | float, radius: Floats | float) -> tuple[Floats, Floats]:
    """The x and y at an angle and radius. 0 degrees is temporal and 90 superior."""
    return -radius * np.cos(np.radians(degrees)), radius * np.sin(np.radians(degrees))
