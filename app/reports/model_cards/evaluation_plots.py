"""The plots in a model's evaluation report, such as its ROC curve and its calibration."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from app.analysis.case import Case
from app.analysis.measurements.scoring import ADVANCED_BELOW_DB
from app.analysis.predictors.scorer import HEADLINE
from app.analysis.topography import pseudo_zernike
from app.analysis.topography.frame import X_MM, Y_MM
from app.domain.arrays import Floats
from app.domain.inputs.measurements import MD
from app.domain.models.performance import Evaluation, Performance
from app.reports.figures.svg import AMBER, BLUE, GREEN, GREY, PINK, RED

COLOURS = BLUE, RED, GREEN, PINK, AMBER, GREY


def _figure(width_in: float, height_in: float) -> Figure:
    return Figure((width_in, height_in), dpi=200, layout="constrained")


def roc(evaluation: Evaluation) -> Figure:
    axes = (drawn := _figure(7.5, 5)).subplots()
    for name, performance, style in _styled(evaluation):
        label = f"{name} ({performance.auroc.value:.3f})"
        axes.plot(np.linspace(0, 1, 101), performance.roc, label=label, **style)
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1.01))
    drawn.legend(loc="outside right upper", fontsize=8, title="AUROC")
    return drawn


def calibration(evaluation: Evaluation) -> Figure:
    axes = (drawn := _figure(7.5, 5)).subplots()
    axes.axline((0, 0), slope=1, color="grey", linewidth=0.5)
    for name, performance, style in _styled(evaluation):
        axes.plot(*np.transpose(performance.reliability), ".", label=name, **style)
    axes.set(xlabel="Predicted probability", ylabel="Observed share, at even prior odds")
    drawn.legend(loc="outside right upper", fontsize=8)
    return drawn


def map_of_cases(cases: Sequence[Case], inputs: Sequence[str]) -> Figure:
    """Plots the exams on the first two principal components of their standardised inputs."""
    x = np.array([[case.values[name] for name in inputs] for case in cases])
    x = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-9)
    along, sizes, _ = np.linalg.svd(np.pad(x, [(0, 0), (0, 1)]), full_matrices=False)
    points, shares = along[:, :2] * sizes[:2], sizes**2 / (sizes**2).sum()
    groups, axes = np.array([_group(case) for case in cases]), (drawn := _figure(7, 5)).subplots()
    for name, colour, marker in zip(np.unique(groups)[::-1], COLOURS, "o^sD", strict=False):
        axes.plot(*points[groups == name].T, marker, color=colour, label=name, alpha=0.6, ms=3)
    axes.set_xlabel(f"First component ({shares[0]:.0%} of the variance)")
    axes.set_ylabel(f"Second component ({shares[1]:.0%})")
    axes.legend()
    return drawn


def median_surfaces(medians: Mapping[str, Floats]) -> Figure:
    """Plots the median disc surface of healthy and of glaucoma eyes, with contours 50 um apart."""
    surfaces = {name: pseudo_zernike.surface(terms) for name, terms in medians.items()}
    every, drawn = np.array(list(surfaces.values())), _figure(8, 3.8)
    levels = 50 * np.arange(np.nanmin(every) // 50, np.nanmax(every) // 50 + 2)
    for axes, (name, heights) in zip(drawn.subplots(1, 2), surfaces.items(), strict=True):
        shown = axes.contourf(X_MM, Y_MM, heights, levels, cmap="cividis")
        axes.set(title=name, aspect=1, xlabel="Temporal to nasal (mm)", ylabel="Superior (mm)")
    drawn.colorbar(shown, label="Height (um)")
    return drawn


def _group(case: Case) -> str:
    if not case.glaucoma or MD not in case.values:
        return "glaucoma" if case.glaucoma else "healthy"
    return "early" if case.values[MD] >= ADVANCED_BELOW_DB else "advanced"


def _styled(evaluation: Evaluation) -> Iterator[tuple[str, Performance, dict[str, Any]]]:
    for i, (name, performance) in enumerate(evaluation.scores.items()):
        style = {"color": COLOURS[i % 6], "linestyle": ("-", "--", ":")[i // 6 % 3], "linewidth": 1}
        bold = {"color": "black", "linewidth": 2.5, "zorder": 3}
        yield name, performance, style | (bold if name == HEADLINE else {})
