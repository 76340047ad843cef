"""The nerve fibre layer's thickness along its circle."""

import numpy as np
from matplotlib.figure import Figure

from app.domain.eye import SECTOR_SPANS
from app.reports.figures.canvas import COLOURS, SMALL, figure
from app.reports.views import ExamView


def thickness(view: ExamView) -> Figure:
    um = np.array(view.profile_um, float)
    degrees = np.arange(len(um)) * 360 / len(um)
    axes = (drawn := figure(3.4, 2.6)).subplots()
    limits = [
        (view.healthy[name][0], start + turn, end + turn)
        for sector, (start, end) in SECTOR_SPANS.items()
        if (name := f"rnfl_{sector}_um") in view.healthy
        for turn in (0, 360)
    ]
    notes = ["Dashed: 97.5% of healthy eyes' sector means lie above"] * bool(limits)
    if limits:
        axes.hlines(*zip(*limits, strict=True), color=COLOURS[4], linestyle="--", linewidth=1)
    if np.isnan(um).any():
        whole_height = axes.get_xaxis_transform()
        axes.fill_between(degrees, 0, 1, np.isnan(um), color="0.85", transform=whole_height)
        notes.append("Grey: not traced")
    axes.plot(degrees, um, color=COLOURS[0], linewidth=1.2)
    axes.set_xticks(range(0, 361, 90), ["Temporal", "Superior", "Nasal", "Inferior", "Temporal"])
    axes.set(xlim=(0, 360), ylim=(0, max(250, np.nan_to_num(um).max())), title="RNFL profile (µm)")
    drawn.supxlabel("\n".join(notes), fontsize=SMALL)
    return drawn
