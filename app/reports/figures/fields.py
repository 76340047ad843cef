"""Visual fields, as the patient sees them: the temporal field is at the right in a right eye."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from app.domain.arrays import Floats
from app.domain.eye import Eye
from app.reports.figures.canvas import SMALL, figure, scale_bar
from app.reports.views import ExamView, EyeView

_SHADES = {0.05: "0.85", 0.02: "0.65", 0.01: "0.38", 0.005: "0.0"}
_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


def plots(view: ExamView) -> Figure:
    field, eye = view.exam.visual_field, view.exam.eye
    assert field
    xy, has_norms = np.array([(p.x_deg, p.y_deg) for p in field.points]), field.md_db is not None
    drawn = figure(8.1 if has_norms else 2.7, 3.05)
    panels = drawn.subfigures(1, 3 if has_norms else 1, squeeze=False)[0]
    grey, *others = (panel.add_subplot() for panel in panels)
    _chart(grey, eye, f"{field.grid} to {np.abs(xy).max():g}°", xy)
    _tiles(grey, xy, np.array([p.db for p in field.points]), "grey", (0, 40), "Sensitivity (dB)")
    italics = "Italics: extrapolated norm. " * any(p.extrapolated for p in field.points)
    for axes, name in zip(others, ("total", "pattern"), strict=False):
        _chart(axes, eye, f"{name.capitalize()} deviation (dB)", xy)
        for p, half in zip(field.points, _half_widths(xy), strict=True):
            if p.total_db is None:
                continue
            level, db = getattr(p, f"{name}_p"), round(getattr(p, f"{name}_db"))
            if level:
                x, y = ((p.x_deg, p.y_deg) + half * _SQUARE).T
                axes.fill(x, y, facecolor=_SHADES[level], edgecolor="white", linewidth=0.5)
            axes.text(
                p.x_deg, p.y_deg, str(db), color="white" if level and level <= 0.01 else "black",
                ha="center", va="center", style="italic" if p.extrapolated else "normal",
                fontsize=np.clip(58 * half / np.abs(xy).max(), 3, 7),
            )  # fmt: skip
        for level, shade in _SHADES.items():
            axes.fill([], [], facecolor=shade, label=f"{100 * level:g}%")
        axes.legend(
            title=f"{italics}Lower than all but", loc="upper center", bbox_to_anchor=(0.5, 0),
            ncols=4, frameon=False, handlelength=0.8, columnspacing=0.8, handletextpad=0.3,
        )  # fmt: skip
    return drawn


def change(view: EyeView) -> Figure:
    series = view.field_series
    assert series
    xy, drawn = np.array([(p.x_deg, p.y_deg) for p in series.points]), figure(2.7, 3.05)
    _chart(axes := drawn.add_subplot(), view.history.eye, "Change of the field", xy)
    slopes = np.array([p.db_per_year for p in series.points])
    reach = max(2.0, float(np.abs(slopes).max()))
    key = "dB a year\nDots: loss at p < 0.01\nTriangles: worse on three fields in a row"
    _tiles(axes, xy, slopes, "PuOr", (-reach, reach), key)
    events = series.point_events.points if series.point_events else ()
    worse = {(p.x_deg, p.y_deg) for p in events if p.worse_in_a_row >= 3}
    falling = {(p.x_deg, p.y_deg) for p in series.points if p.p_value < 0.01} - worse
    for places, marker, size in ((falling, "o", 14), (worse, "^", 34)):
        x, y = np.reshape(list(places), (-1, 2)).T
        axes.scatter(
            x, y, size, "black", marker=marker, edgecolors="white", linewidths=0.6, zorder=3
        )
    return drawn


def _half_widths(xy: Floats) -> Floats:
    """For each point, half the side of a square that reaches halfway to its nearest neighbour."""
    return np.asarray(KDTree(xy).query(xy, 2, p=np.inf)[0][:, 1] / 2)


def _chart(axes: Axes, eye: Eye, title: str, xy: Floats) -> None:
    reach = 1.25 * np.abs(xy).max()
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.set_title(f"{title}, {eye}", fontsize=SMALL + 1)
    axes.set_axis_off()
    if eye is Eye.OS:
        axes.invert_xaxis()
    for line in (axes.axhline, axes.axvline):
        line(0, 0.08, 0.92, color="0.4", linewidth=0.5)
    for letter, x, y in zip("TSNI", (1, 0, -1, 0), (0, 1, 0, -1), strict=True):
        place = 0.95 * reach * x, 0.93 * reach * y
        axes.text(*place, letter, ha="center", va="center", weight="bold")


def _tiles(
    axes: Axes, xy: Floats, values: Floats, colours: str, limits: tuple[float, float], label: str
) -> None:
    """Draws a tile for each point, by nearest neighbour, so that any grid can be shown."""
    spacing = KDTree(xy).query(xy, 2)[0][:, 1]
    reaches = np.maximum(spacing, np.quantile(spacing, 0.75)) / 2
    half = np.abs(xy).max() + reaches.max()
    axis = (np.arange(300) + 0.5) / 150 * half - half
    pixels = np.stack(np.meshgrid(axis, -axis), axis=-1)
    # The halves are moved apart, so that no tile crosses the horizontal.
    lift = np.array([0, 4 * half])
    tree = KDTree(xy + lift * (xy[:, 1:] >= 0))
    apart, nearest = tree.query(pixels + lift * (pixels[..., 1:] >= 0), p=np.inf)
    shown = np.where(apart <= reaches[nearest], values[nearest], np.nan)
    extent = -half, half, -half, half
    image = axes.imshow(
        shown, colours, vmin=limits[0], vmax=limits[1], extent=extent, interpolation="nearest"
    )
    scale_bar(axes, image, label)
