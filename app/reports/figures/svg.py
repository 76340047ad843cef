"""Writes drawings as SVG text, with no ids or style sheets, so that many can share a page."""

import base64
import io
import re
from collections.abc import Iterable, Sequence
from html import escape

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from app.domain.arrays import Floats

INK, GREY, PALE = "#1b2430", "#505b68", "#e3e7ec"
BLUE, RED, GREEN, PINK, AMBER = "#0072b2", "#c24e00", "#009e73", "#cc79a7", "#e69f00"
"""Colours after Okabe and Ito's palette, which colour-blind readers can tell apart."""

_PANELS_ACROSS = 4
_NOT_IN_XML = re.compile("[\ufffe\uffff]")
_MARKS = {
    "circle": "m-{r} 0a{r} {r} 0 1 0 {d} 0a{r} {r} 0 1 0 -{d} 0",
    "square": "m-{r} -{r}h{d}v{d}h-{d}z",
    "triangle": "m0 -{r}l{r} {d}h-{d}z",
    "diamond": "m0 -{r}l{r} {r}l-{r} {r}l-{r} -{r}z",
    "cross": "m-{r} -{r}l{d} {d}m0 -{d}l-{d} {d}",
}


class Panel:
    """One SVG drawing, with y running downwards. `label` describes it for screen readers."""

    def __init__(self, width: int, height: int, label: str) -> None:
        self.width, self.height, self.label = width, height, label
        self._parts: list[str] = []

    @property
    def svg(self) -> str:
        frame = _attributes(
            xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {self.width} {self.height}",
            width=self.width, height=self.height, role="img", aria_label=self.label, fill=INK,
            font_family="Noto Sans, system-ui, sans-serif", font_size=10, text_anchor="middle",
        )  # fmt: skip
        return _NOT_IN_XML.sub("?", f"<svg{frame}>{''.join(self._parts)}</svg>")

    def text(self, x: float, y: float, words: str, size: float = 10, **style: object) -> None:
        """Writes one line of text, centred on x and y unless `text_anchor` says otherwise."""
        own = _attributes(font_size=None if size == 10 else round(size, 1), **style)
        place = f'x="{x:.1f}" y="{y + 0.36 * size:.1f}"'
        self._parts.append(f"<text {place}{own}>{escape(words, quote=False)}</text>")

    def title(self, words: str, size: float = 11) -> None:
        self.text(self.width / 2, 9, words, size, font_weight="bold")

    def caption(self, y: float, *lines: str) -> None:
        for number, words in enumerate(filter(None, lines)):
            self.text(self.width / 2, y + 11.5 * number, words, 9, fill=GREY)

    def add_line(self, words: str) -> None:
        self.text(self.width / 2, self.height + 3, words)
        self.height, self.label = self.height + 12, f"{self.label} {words}."

    def lines(
        self, each: Iterable[ArrayLike], colour: str = INK, width: float = 1, **style: object
    ) -> None:
        path = "".join(map(path_of, each))
        self.path(path, fill="none", stroke=colour, stroke_width=width, **style)

    def area(self, outline: ArrayLike, fill: str, **style: object) -> None:
        self.path(f"{path_of(outline)}z", fill=fill, **style)

    def box(self, x: float, y: float, width: float, height: float, fill: str) -> None:
        self.path(f"M{x:.1f} {y:.1f}h{width:.1f}v{height:.1f}h{-width:.1f}z", fill=fill)

    def marks(self, places: ArrayLike, shape: str, radius: float, **style: object) -> None:
        mark = _MARKS[shape].format(r=round(radius, 1), d=2 * round(radius, 1))
        points = np.reshape(places, (-1, 2)).tolist()
        self.path("".join(f"M{x:.1f} {y:.1f}{mark}" for x, y in points), **style)

    def path(self, steps: str, **style: object) -> None:
        if steps:
            self._parts.append(f'<path d="{steps}"{_attributes(**style)}/>')

    def picture(self, rgb: Floats, x: float, y: float, width: float, height: float) -> None:
        Image.fromarray(rgb.astype(np.uint8)).save(file := io.BytesIO(), "PNG", compress_level=1)
        data = base64.b64encode(file.getvalue()).decode()
        place = _attributes(x=x, y=y, width=width, height=height, preserveAspectRatio="none")
        self._parts.append(f'<image{place} href="data:image/png;base64,{data}"/>')


def joined(panels: Sequence[Panel]) -> Panel:
    """Arranges several SVG drawings in one picture, four to a row."""
    width, height = max(p.width for p in panels), max(p.height for p in panels)
    size = width * min(_PANELS_ACROSS, len(panels)), height * -(-len(panels) // _PANELS_ACROSS)
    whole = Panel(*size, " ".join(panel.label for panel in panels))
    whole.box(0, 0, *size, "white")
    for number, panel in enumerate(panels):
        row, column = divmod(number, _PANELS_ACROSS)
        shift = f'<g transform="translate({width * column} {height * row})">'
        whole._parts += [shift, *panel._parts, "</g>"]
    return whole


def path_of(points: ArrayLike) -> str:
    return "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in np.reshape(points, (-1, 2)).tolist())


def _attributes(**named: object) -> str:
    stated = ((name.replace("_", "-"), value) for name, value in named.items() if value is not None)
    return "".join(f' {name}="{escape(str(value))}"' for name, value in stated)
