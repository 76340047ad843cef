"""An eye on the self-organising map, after figures 3 to 6 of Abidi et al."""

from collections import defaultdict
from string import ascii_uppercase

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from app.analysis.progression.discs.hexagons import unit_places
from app.domain.history import HistoryExam
from app.reports.figures.canvas import COLOURS, SMALL, figure
from app.reports.views import EyeView


def path(view: EyeView) -> Figure:
    model, drawn = view.subtypes, figure(6.2, 3.05)
    axes, units = drawn.add_subplot(), model.unit_subtypes.astype(int)
    places = unit_places(*units.shape)
    turn = np.radians(30 + 60 * np.arange(6))
    corners = np.column_stack([np.cos(turn), np.sin(turn)]) / np.sqrt(3)
    shades = colormaps["YlGnBu"](np.linspace(0.05, 0.7, len(model.subtypes)))
    cells = places[:, None] + corners
    axes.add_collection(PolyCollection(list(cells), facecolors=shades[units.ravel() - 1], ec="w"))
    for (x, y), number in zip(places, units.ravel(), strict=True):
        axes.text(x, y, str(number), ha="center", va="center", fontsize=5, color="0.3")
    for subtype, shade in zip(model.subtypes, shades, strict=True):
        label = f"{subtype.number}: cup {subtype.cup_depth_um:.0f} µm deep"
        axes.fill([], [], facecolor=shade, label=f"{label}, radius {subtype.cup_radius_um:.0f}")
    visits, by_unit = _lettered(view), defaultdict(list)
    for letter, exam in visits:
        by_unit[exam.map_unit].append(letter + "*" * exam.noisy)
    at = places.reshape(*units.shape, 2)
    trusted = [at[exam.map_unit] for _, exam in visits if not exam.noisy]
    axes.plot(*np.reshape(trusted, (-1, 2)).T, color="black", linewidth=1)
    for unit, letters in by_unit.items():
        rows = ("".join(letters[k : k + 3]) for k in range(0, len(letters), 3))
        box = {"boxstyle": "round,pad=0.12", "facecolor": "white", "linewidth": 0.6}
        x, y = at[unit]
        axes.text(x, y, "\n".join(rows), ha="center", va="center", fontsize=6.5, bbox=box)
    axes.set(aspect="equal", xmargin=0.01, ymargin=0.01)
    axes.autoscale_view()
    axes.set_axis_off()
    title = f"Path over the map of subtypes, {view.history.eye} (A is first; * is flagged)"
    axes.set_title(title, fontsize=SMALL + 1)
    drawn.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=7)
    return drawn


def distance(view: EyeView) -> Figure:
    drawn, visits = figure(2.7, 3.05), _lettered(view)
    axes = drawn.add_subplot()
    for n, (_, exam) in enumerate(visits):
        style = {"color": COLOURS[4], "hatch": "////"} if exam.noisy else {"color": COLOURS[0]}
        axes.bar(n, exam.distance_to_centroid or 0, **style)  # type: ignore[arg-type]
    step = -(-len(visits) // 14)
    axes.set_xticks(range(0, len(visits), step), [letter for letter, _ in visits[::step]])
    axes.axhline(view.history.compactness or 0, color="black", linestyle="--", linewidth=0.8)
    axes.set(
        xlabel="Scan. Hatched: flagged\nDashed: the mean", ylim=(0, max(axes.get_ylim()[1], 0.5))
    )
    axes.set_title(f"Distance to centroid, {view.history.eye}", fontsize=SMALL + 1)
    return drawn


def _lettered(view: EyeView) -> list[tuple[str, HistoryExam]]:
    placed = [exam for exam in view.history.exams if exam.map_unit and not exam.excluded]
    return [(f"{ascii_uppercase[n % 26]}{n // 26 or ''}", exam) for n, exam in enumerate(placed)]
