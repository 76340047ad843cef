"""What every figure shares. Figures are drawn without pyplot, so none outlives its use."""

import io

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
"""Colours from Okabe and Ito's palette, which colour-blind readers can tell apart."""

SMALL = 8

rcParams.update(
    {
        "font.size": SMALL,
        "hatch.linewidth": 0.4,
        "axes.spines.top": False,
        "axes.spines.right": False,
        # A device's name may hold dollar signs.
        "text.parse_math": False,
    }
)


def figure(width_in: float, height_in: float) -> Figure:
    return Figure((width_in, height_in), dpi=200, layout="constrained")


def scale_bar(axes: Axes, image: ScalarMappable, label: str) -> None:
    assert axes.figure
    axes.figure.colorbar(image, ax=axes, label=label, location="bottom", shrink=0.8, pad=0.01)


def png(drawn: Figure) -> bytes:
    drawn.savefig(file := io.BytesIO(), format="png", metadata={"Software": None})
    return file.getvalue()
