"""Figures of the disc's surface. Loss is brown or orange in all of them, and is also outlined."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.patheffects import withStroke

from app.analysis.topography.cup import fit_cup
from app.analysis.topography.frame import INSIDE, RADIUS_MM, STEP_MM, X_MM, Y_MM, StandardDisc
from app.analysis.topography.morphology import SECTORS
from app.domain.arrays import Bools, Floats
from app.domain.eye import Eye
from app.reports import wording
from app.reports.figures.canvas import COLOURS, SMALL, figure, scale_bar
from app.reports.figures.fundus import at, panel
from app.reports.views import ExamView, EyeView

_RIM_MM = 0.7


def topography(view: ExamView) -> Figure:
    assert view.disc
    drawn, axes = panel(view.exam.eye, "Topography and fitted cup", RADIUS_MM)
    _surface(axes, view.disc.heights_um, STEP_MM, "cividis", (-800, 200), "Height (µm)")
    cup = fit_cup(view.disc)
    centre = np.array([cup.centre_x_um, cup.centre_y_um]) / 1000
    for sector, (start, end) in SECTORS.items():
        span = np.linspace(start, start + (end - start) % 360, 20)
        spoke = centre[:, None] + at(start, np.array([0, 2.0]))
        (line,) = axes.plot(*spoke, color="white", linewidth=0.5)
        line.set_clip_path(Circle((0, 0), RADIUS_MM, transform=axes.transData))
        if sector not in "tn":
            x, y = centre + at(span.mean(), 0.95)
            axes.text(x, y, sector.upper(), ha="center", va="center", fontsize=SMALL)
        if radius_um := view.values.get(f"cup_radius_{sector}_um"):
            arc = centre[:, None] + at(span, min(radius_um / 1000, RADIUS_MM))
            axes.plot(
                *arc,
                color="white",
                linewidth=1.2,
                path_effects=[withStroke(linewidth=2.4, foreground="black")],
            )
    return drawn


def departure(view: ExamView) -> Figure:
    assert view.disc
    assert view.healthy_um is not None
    drawn, axes = panel(view.exam.eye, "Against healthy discs", RADIUS_MM)
    heights, (low, median, _) = view.disc.heights_um, view.healthy_um
    label = "µm from the healthy median\nHatched: lower than 97.5%"
    _surface(axes, heights - median, STEP_MM, "PuOr", (-500, 500), label)
    _hatch(axes, (heights < low) & INSIDE, STEP_MM)
    return drawn


def residual(view: ExamView) -> Figure:
    assert view.disc
    cup = fit_cup(view.disc)
    drawn, axes = panel(view.exam.eye, "What the cup model misses", RADIUS_MM)
    label = f"Surface less model (µm)\nRMS {cup.residual_rms_um:.0f} µm"
    missed = view.disc.heights_um - cup.surface_um(X_MM, Y_MM)
    _surface(axes, missed, STEP_MM, "PuOr", (-200, 200), label)
    return drawn


def sections(view: ExamView) -> Figure:
    assert view.disc
    assert view.healthy_um is not None
    drawn, line, turn = figure(8.1, 2.1), np.linspace(-1.2, 1.2, 121), np.linspace(0, 360, 121)
    across = line if view.exam.eye is Eye.OD else -line
    cuts = {
        "Across the disc": ((across, 0 * line), "T N" if view.exam.eye is Eye.OD else "N T"),
        "From top to bottom": ((0 * line, -line), "S I"),
        f"Round the rim, at {_RIM_MM} mm": (at(turn, _RIM_MM), "T S N I T"),
    }
    panels = drawn.subplots(1, 3, sharey=True)
    for axes, (title, (points, marks)) in zip(panels, cuts.items(), strict=True):
        low, _, high = (StandardDisc(layer).at(*points) for layer in view.healthy_um)
        axes.fill_between(turn, low, high, color="0.85", label="95% of healthy discs")
        axes.plot(turn, view.disc.at(*points), color=COLOURS[0], label="This disc")
        axes.set_xticks(np.linspace(0, 360, len(marks.split())), marks.split(), weight="bold")
        axes.set_title(f"{title}, {view.exam.eye}", fontsize=SMALL + 1)
    panels[0].set_ylabel("Height (µm)")
    panels[2].legend(loc="lower center", frameon=False)
    return drawn


def scan(view: ExamView) -> Figure:
    """A refused scan as it was sent, with its missing pixels white."""
    assert view.scan
    sent, side = view.scan, 1 if view.exam.eye is Eye.OD else -1
    half = np.array([sent.width_mm, sent.height_mm]) / max(sent.width_mm, sent.height_mm)
    drawn, axes = panel(view.exam.eye, "The scan as it was sent", 1)
    heights = sent.heights_um[:: -(-len(sent.heights_um) // 512)]
    known = heights[np.isfinite(heights)]
    low, high = np.percentile(known, [0.5, 99.5]) if known.size else (0, 1)
    extent = -side * half[0], side * half[0], -half[1], half[1]
    image = axes.imshow(heights, "cividis", vmin=low, vmax=high, extent=extent)
    scale_bar(axes, image, "Height (µm). White: missing")
    return drawn


def change(view: EyeView) -> Figure:
    found = view.change_map
    assert found
    rates, step_mm = np.array(found.um_per_year, dtype=float), found.pixel_um / 1000
    drawn, axes = panel(view.history.eye, "Change of the disc", len(rates) * step_mm / 2)
    reach = max(40.0, float(np.nanmax(np.abs(rates), initial=0)))
    label = f"µm a year since {wording.day(found.since)}\nHatched: significant loss"
    _surface(axes, rates, step_mm, "PuOr", (-reach, reach), label)
    _hatch(axes, np.array(found.significant), step_mm)
    return drawn


def _surface(
    axes: Axes, grid: Floats, step_mm: float, colours: str, limits: tuple[float, float], label: str
) -> None:
    half = len(grid) * step_mm / 2
    image = axes.imshow(
        grid, colours, vmin=limits[0], vmax=limits[1], extent=(-half, half, -half, half),
        interpolation="bilinear",
    )  # fmt: skip
    edge = Circle((0, 0), half - step_mm / 2, fill=False, linewidth=0.5, edgecolor="0.4")
    image.set_clip_path(axes.add_patch(edge))
    scale_bar(axes, image, label)


def _hatch(axes: Axes, marked: Bools, step_mm: float) -> None:
    if marked.any():
        padded = np.pad(marked, 1).astype(float)
        axis = (np.arange(len(padded)) - (len(padded) - 1) / 2) * step_mm
        axes.contourf(axis, -axis, padded, [0.5, 2], colors="none", hatches=["////"])
        axes.contour(axis, -axis, padded, [0.5], colors="black", linewidths=0.7)
