"""The form fields sent with an optic disc's height map, such as the eye and the pixel size."""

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
"""The relative variation allowed in a device's pixel size, which depends on the eye's focus."""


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
# NaN and infinity always mark a missing pixel, so they need not be stored as `no_data`.
Marker = Annotated[float | None, AfterValidator(lambda v: v if v is None or isfinite(v) else None)]
# False is stored as None, so that it equals an upload that leaves the field out.
Confirmed = Annotated[bool | None, AfterValidator(lambda value: value or None)]
Contour = Annotated[
    list[tuple[FiniteFloat, FiniteFloat]],
    Field(min_length=3, max_length=10_000),
    BeforeValidator(_json),
]


class ScanInputs(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    eye: SpelledEye = Field(description="OD or OS; also R, L, right, left.")
    positive: Sign = Field(description="`anterior` for a map of heights, `posterior` for depths.")
    pixel_um: Size | None = Field(
        None, description="The pixel size. For oblong pixels, send pixel_x_um and pixel_y_um."
    )
    pixel_x_um: Size | None = None
    pixel_y_um: Size | None = None
    unit: Unit | None = Field(
        None, description="The heights' unit: um or mm. For any other unit, send um_per_count."
    )
    um_per_count: Size | None = None
    no_data: Marker = Field(None, description="The value that marks a missing pixel.")
    topography_sd_um: float | None = Field(None, ge=0, le=1e6)
    eye_confirmed: Confirmed = Field(
        None, description="Score the scan as the stated eye, even if it looks like the other."
    )
    contour: Contour | None = Field(
        None, description="The disc's outline, as a JSON list of [column, row]."
    )
    shape: Shape | None = Field(None, description="A raw file's rows x columns, e.g. 384x384.")
    dtype: Name | None = Field(None, description="A raw file's number type, such as int16 or >f4.")
    encoding: Encoding | None = Field(None, description="A text file's encoding, such as cp1250.")

    @model_validator(mode="after")
    def _has_one_scale(self) -> Self:
        sides = self.pixel_x_um, self.pixel_y_um
        if self.pixel_um is None and None in sides:
            raise ValueError("pixel_um is missing (or send both pixel_x_um and pixel_y_um)")
        if self.pixel_um is not None and set(sides) - {None, self.pixel_um}:
            raise ValueError("pixel_um contradicts pixel_x_um or pixel_y_um. Leave pixel_um out")
        if self.um_per_count is None and self.unit not in ("um", "mm"):
            raise ValueError("unit is missing: send unit=um, unit=mm or a number as um_per_count")
        if self.um_per_count is not None and self.unit == "mm":
            raise ValueError("unit=mm contradicts um_per_count. Send only one of them")
        return self

    @property
    def pixel_size_um(self) -> tuple[float, float]:
        """The width and the height of a pixel, in micrometres."""
        return self.pixel_x_um or self.pixel_um or 0.0, self.pixel_y_um or self.pixel_um or 0.0

    @property
    def um_per_value(self) -> float:
        """The factor from the file's values to micrometres of height. Negative for depths."""
        size = self.um_per_count or (1000.0 if self.unit == "mm" else 1.0)
        return size if self.positive == "anterior" else -size

    def stored(self) -> dict[str, Any]:
        """Returns the settings as normalised JSON, so that equivalent settings compare equal."""
        x_um, y_um = self.pixel_size_um
        values = self.model_dump(mode="json", include=set(ScanInputs.model_fields) - {"eye"})
        values |= {"pixel_um": None, "pixel_x_um": x_um, "pixel_y_um": y_um}
        values |= {"unit": None} if self.um_per_count else {}
        return {name: value for name, value in values.items() if value is not None}


class CheckInputs(ScanInputs, Remarks):
    """The form fields for checking a height map that is not to be stored."""


class UploadInputs(CheckInputs, Filing):
    """The form fields for uploading a height map."""
