"""An exam that arrives as numbers."""

from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from app.domain.exam import Kind
from app.domain.eye import Eye
from app.domain.inputs.filing import Filing
from app.domain.inputs.parsing import Name, folded
from app.domain.parameters import MD, PARAMETERS
from app.domain.visual_field import Point


def _named_numbers(values: object) -> object:
    """A null is a value that was not measured."""
    if not isinstance(values, dict):
        return values
    named = {str(name).strip().lower(): v for name, v in values.items() if v is not None}
    if any(isinstance(value, bool) for value in named.values()):
        raise ValueError("must hold numbers")
    if len(named) < sum(value is not None for value in values.values()):
        raise ValueError("must name each value once")
    return named


def _roman(size: object) -> object:
    text = str(size).strip().upper()
    return dict(zip("12345", ("I", "II", "III", "IV", "V"), strict=True)).get(text, text)


MeasuredKind = Annotated[
    Literal["oct", "hrt_parameters", "polarimetry", "visual_field"], BeforeValidator(folded)
]
Values = Annotated[dict[str, FiniteFloat], Field(max_length=200), BeforeValidator(_named_numbers)]
Orientation = Annotated[Literal["as_tested", "right_eye"], BeforeValidator(folded)]


Rate = Annotated[float, Field(ge=0, le=1, description="A fraction, not a percentage.")]
Stimulus = Annotated[Literal["I", "II", "III", "IV", "V"], BeforeValidator(_roman)]

_OF_FIELDS = (
    "false_positive_rate",
    "false_negative_rate",
    "fixation_loss_rate",
    "strategy",
    "stimulus_size",
)
_LEAST_POINTS = 10


class MeasurementFields(Filing):
    KEPT_IF_OMITTED: ClassVar = ("manufacturer", "signal_quality", "circle_mm", *_OF_FIELDS)

    kind: MeasuredKind
    values: Values = Field(default_factory=dict, description="By name.")
    manufacturer: Name | None = None
    signal_quality: float | None = Field(None, ge=0, le=100, description="On the maker's scale.")
    circle_mm: float | None = Field(None, gt=0, le=20, description="Of the rnfl_ values.")
    orientation: Orientation | None = Field(
        None, description="For a left eye's field or clock hours. right_eye means mirrored."
    )
    points: tuple[Point, ...] = Field((), max_length=1000, description="A visual field's.")
    false_positive_rate: Rate | None = None
    false_negative_rate: Rate | None = None
    fixation_loss_rate: Rate | None = None
    strategy: Name | None = None
    stimulus_size: Stimulus | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        known = PARAMETERS[Kind(self.kind)]
        for name in sorted(self.values.keys() - known.keys()):
            hint = "".join(f"; is it {n}" for n in get_close_matches(name[:40], known, 1))
            raise ValueError(f"values.{name[:40]} is not a value of {self.kind}{hint}")
        if self.kind == "visual_field":
            if len(self.points) < _LEAST_POINTS:
                raise ValueError(f"points is missing, or holds fewer than {_LEAST_POINTS}")
            if len({(round(p.x_deg, 1), round(p.y_deg, 1)) for p in self.points}) < len(
                self.points
            ):
                raise ValueError("points holds a place twice")
        elif self.points:
            raise ValueError("points belongs to a visual_field")
        elif not self.values.keys() - {MD}:
            raise ValueError("values is missing")
        by_place = self.points or any(name.startswith("rnfl_clock") for name in self.values)
        if by_place and self.eye is Eye.OS and self.orientation is None:
            raise ValueError("orientation is missing: a left eye needs as_tested or right_eye")
        return self

    @property
    def is_mirrored(self) -> bool:
        """Whether it must be mirrored to reach the right-eye layout."""
        return self.eye is Eye.OS and self.orientation == "as_tested"

    @property
    def instrument(self) -> str:
        """The maker's first word, so that its spellings agree; or else the device."""
        words = (self.manufacturer or "").casefold().replace(",", " ").removeprefix("carl ").split()
        return words[0] if words else self.device or ""

    def content(self) -> dict[str, Any]:
        """What makes it the same exam as another of its eye and time."""
        if self.points:
            # A field that is sent again with another orientation is the same field.
            return {"points": sorted((abs(p.x_deg), p.y_deg, p.db) for p in self.points)}
        values = {name: value for name, value in sorted(self.values.items()) if name != MD}
        return {"kind": self.kind, "values": values}

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=set(Filing.model_fields), exclude_none=True)
