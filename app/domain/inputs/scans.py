"""What a sender states about a height map, in a form, a manifest or a command."""

import json
import re
from math import isfinite
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    model_validator,
)

from app.domain.eye import SpelledEye
from app.domain.inputs.filing import Filing, Remarks
from app.domain.inputs.parsing import Encoding, Name, folded

PIXEL_TOLERANCE = 0.1
"""The fraction by which one device's stated pixel size may vary with the eye's focus."""


def _shape(value: object) -> object:
    if not isinstance(value, str):
        return value
    sides = re.fullmatch(r"[\[( ]*(\d{1,9}) *[,xX* ] *(\d{1,9})[\]) ]*", value)
    if not sides:
        raise ValueError("must be rows and columns, as in 384x384")
    return sides.groups()


def _json(value: object) -> object:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise ValueError("must be a JSON list of [column, row] pairs") from None


Size = Annotated[float, Field(gt=0, le=1e6)]
Unit = Annotated[Literal["um", "mm", "um_per_count"], BeforeValidator(folded)]
Sign = Annotated[Literal["anterior", "posterior"], BeforeValidator(folded)]
Shape = Annotated[tuple[int, int], BeforeValidator(_shape)]
# NaN and infinity always mark a missing pixel, so naming one says nothing.
Marker = Annotated[float | None, AfterValidator(lambda v: v if v is None or isfinite(v) else None)]
# False is stored as nothing, so that sending it changes nothing.
Confirmed = Annotated[bool | None, AfterValidator(lambda value: value or None)]
Contour = Annotated[
    list[tuple[FiniteFloat, FiniteFloat]],
    Field(min_length=3, max_length=10_000),
    BeforeValidator(_json),
]


class ScanInputs(BaseModel):
    """How to read a file as a height map. Nothing here has a default that could be wrong."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    eye: SpelledEye = Field(description="OD or OS; also R, L, right, left.")
    positive: Sign = Field(description="anterior for heights, posterior for depths.")
    pixel_um: Size | None = Field(None, description="Pixel size; or pixel_x_um and pixel_y_um.")
    pixel_x_um: Size | None = None
    pixel_y_um: Size | None = None
    unit: Unit | None = Field(None, description="um or mm; or send um_per_count.")
    um_per_count: Size | None = None
    no_data: Marker = Field(None, description="The value that marks a missing pixel.")
    topography_sd_um: float | None = Field(None, ge=0, le=1e6)
    eye_confirmed: Confirmed = Field(
        None, description="Scores a disc that looks like the other eye's."
    )
    contour: Contour | None = Field(None, description="A JSON list of [column, row].")
    shape: Shape | None = Field(None, description="Rows and columns of a raw file: 384x384.")
    dtype: Name | None = Field(None, description="The type in a raw file: int16, >f4, ...")
    encoding: Encoding | None = Field(None, description="Of text that is not UTF-8 or Western.")

    @model_validator(mode="after")
    def _has_one_scale(self) -> Self:
        sides = self.pixel_x_um, self.pixel_y_um
        if self.pixel_um is None and None in sides:
            raise ValueError("pixel_um is missing (or send both pixel_x_um and pixel_y_um)")
        if self.pixel_um is not None and set(sides) - {None, self.pixel_um}:
            raise ValueError("pixel_um contradicts pixel_x_um or pixel_y_um")
        if self.um_per_count is None and self.unit not in ("um", "mm"):
            raise ValueError("unit is missing: send unit=um, unit=mm or a number as um_per_count")
        if self.um_per_count is not None and self.unit == "mm":
            raise ValueError("unit=mm contradicts um_per_count")
        return self

    @property
    def pixel_size_um(self) -> tuple[float, float]:
        """The spacing between columns, and between rows."""
        return self.pixel_x_um or self.pixel_um or 0.0, self.pixel_y_um or self.pixel_um or 0.0

    @property
    def um_per_value(self) -> float:
        """The factor that turns the file's values into anterior-positive micrometres."""
        size = self.um_per_count or (1000.0 if self.unit == "mm" else 1.0)
        return size if self.positive == "anterior" else -size

    def stored(self) -> dict[str, Any]:
        """The inputs but the eye, as JSON, normalised so that equal meanings compare equal."""
        x_um, y_um = self.pixel_size_um
        values = self.model_dump(mode="json", include=set(ScanInputs.model_fields) - {"eye"})
        values |= {"pixel_um": None, "pixel_x_um": x_um, "pixel_y_um": y_um}
        values |= {"unit": None} if self.um_per_count else {}
        return {name: value for name, value in values.items() if value is not None}


class CheckInputs(ScanInputs, Remarks):
    """What an upload states, without its patient and date."""


class UploadInputs(CheckInputs, Filing):
    """All that an upload states."""
