"""What every figure shares. Figures are drawn without pyplot, so they hold no global state."""

import io

from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
"""From Okabe and Ito's palette, which colour-blind readers can tell apart."""


def figure(width_in: float, height_in: float) -> Figure:
    return Figure((width_in, height_in), dpi=150, layout="constrained")


def png(drawn: Figure) -> bytes:
    drawn.savefig(file := io.BytesIO(), format="png", metadata={"Software": None})
    return file.getvalue()
