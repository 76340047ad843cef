"""An exam that arrives as numbers."""

from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from app.domain.exam import Kind
from app.domain.eye import Eye
from app.domain.fields import Filing, Name, folded
from app.domain.parameters import MD, PARAMETERS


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


MeasuredKind = Annotated[Literal["oct", "hrt_parameters", "polarimetry"], BeforeValidator(folded)]
Values = Annotated[dict[str, FiniteFloat], Field(max_length=200), BeforeValidator(_named_numbers)]
Orientation = Annotated[Literal["as_tested", "right_eye"], BeforeValidator(folded)]


class MeasurementFields(Filing):
    KEPT_IF_OMITTED: ClassVar = ("manufacturer", "signal_quality", "circle_mm")

    kind: MeasuredKind
    values: Values = Field(default_factory=dict, description="By name.")
    manufacturer: Name | None = None
    signal_quality: float | None = Field(None, ge=0, le=100, description="On the maker's scale.")
    circle_mm: float | None = Field(None, gt=0, le=20, description="Of the rnfl_ values.")
    orientation: Orientation | None = Field(
        None, description="For a left eye's clock hours. right_eye means that they are mirrored."
    )

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        known = PARAMETERS[Kind(self.kind)]
        for name in sorted(self.values.keys() - known.keys()):
            hint = "".join(f"; is it {n}" for n in get_close_matches(name[:40], known, 1))
            raise ValueError(f"values.{name[:40]} is not a value of {self.kind}{hint}")
        if not self.values.keys() - {MD}:
            raise ValueError("values is missing")
        by_place = any(name.startswith("rnfl_clock") for name in self.values)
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
        values = {name: value for name, value in sorted(self.values.items()) if name != MD}
        return {"kind": self.kind, "values": values}

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=set(Filing.model_fields), exclude_none=True)
