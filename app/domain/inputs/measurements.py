"""What a sender states about an exam that consists of numbers. Its kind checks the rest."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, FiniteFloat

from app.domain.exam import Kind
from app.domain.eye import Eye
from app.domain.inputs.filing import Filing
from app.domain.inputs.parsing import Name, as_code, folded
from app.domain.visual_field import Hemifield, Point

MD = "md_db"
"""The field's mean deviation. It is the device's own, and never a model's input."""
PSD, VFI = "psd_db", "vfi_percent"
IOP, CCT, LOGMAR = "iop_mmhg", "cct_um", "logmar"


_VERDICTS = {
    **dict.fromkeys(("wnl", "normal", "green"), "within_normal_limits"),
    **dict.fromkeys(("bl", "yellow"), "borderline"),
    **dict.fromkeys(("onl", "abnormal", "red"), "outside_normal_limits"),
}


def _named_numbers(values: object) -> object:
    """Lower-cases the values' names, and drops nulls, which stand for values not measured."""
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


def _verdict(words: object) -> object:
    code = as_code(words)
    return _VERDICTS.get(code, code) if isinstance(code, str) else code


MEASURED_KINDS = tuple(kind.value for kind in Kind if kind is not Kind.TOPOGRAPHY)
if TYPE_CHECKING:
    MeasuredKind = str
else:
    MeasuredKind = Annotated[Literal[MEASURED_KINDS], BeforeValidator(folded)]
Values = Annotated[dict[str, FiniteFloat], Field(max_length=200), BeforeValidator(_named_numbers)]
Orientation = Annotated[Literal["as_tested", "right_eye"], BeforeValidator(folded)]


Rate = Annotated[float, Field(ge=0, le=1, description="A fraction, not a percentage.")]
Stimulus = Annotated[Literal["I", "II", "III", "IV", "V"], BeforeValidator(_roman)]

Luminance = Annotated[float, Field(ge=100, le=20_000)]
DeviceCategory = Annotated[
    Literal["within_normal_limits", "borderline", "outside_normal_limits"],
    BeforeValidator(_verdict),
]


class MeasurementFields(Filing):
    kind: MeasuredKind
    values: Values = Field(default_factory=dict, description="By name.")
    manufacturer: Name | None = None
    signal_quality: float | None = Field(None, ge=0, le=100, description="On the maker's scale.")
    circle_mm: float | None = Field(None, gt=0, le=20, description="Of the rnfl_ values.")
    rnfl_profile_um: tuple[FiniteFloat | None, ...] | None = Field(
        None, min_length=64, max_length=4096,
        description="Round the circle, from temporal through superior. Null where untraced.",
    )  # fmt: skip
    orientation: Orientation | None = Field(
        None, description="For a left eye's field or clock hours. right_eye means mirrored."
    )
    points: tuple[Point, ...] = Field((), max_length=1000, description="A visual field's.")
    false_positive_rate: Rate | None = None
    false_negative_rate: Rate | None = None
    fixation_loss_rate: Rate | None = None
    strategy: Name | None = None
    method: Name | None = Field(None, description="Of tonometry, such as Goldmann.")
    stimulus_size: Stimulus | None = None
    max_luminance_asb: Luminance | None = Field(None, description="Of 0 dB. Default: 10,000.")
    device_hemifield: Annotated[Hemifield, BeforeValidator(folded)] | None = None
    device_category: DeviceCategory | None = Field(None, description="An OCT's own verdict.")

    @property
    def is_mirrored(self) -> bool:
        """Whether it must be mirrored to reach the right-eye layout."""
        return self.eye is Eye.OS and self.orientation == "as_tested"

    @property
    def instrument(self) -> str:
        """The maker's first word, so that its spellings agree; or else the device's name."""
        words = (self.manufacturer or "").casefold().replace(",", " ").removeprefix("carl ").split()
        return words[0] if words else self.device or ""

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=set(Filing.model_fields), exclude_none=True)
