"""The inputs of an exam that is sent as numbers, such as a visual field or a pressure."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat

from app.domain.exam import Kind
from app.domain.eye import Eye, SectorLayout
from app.domain.inputs.filing import Filing
from app.domain.inputs.parsing import Name, as_code, folded
from app.domain.visual_field import Hemifield, Point

MD = "md_db"
"""The name under which a perimeter's mean deviation is stored. No classifier uses MD as input."""
PSD, VFI = "psd_db", "vfi_percent"
IOP, CCT, LOGMAR = "iop_mmhg", "cct_um", "logmar"


_VERDICTS = {
    **dict.fromkeys(("wnl", "normal", "green"), "within_normal_limits"),
    **dict.fromkeys(("bl", "yellow"), "borderline"),
    **dict.fromkeys(("onl", "abnormal", "red"), "outside_normal_limits"),
}


def _named_numbers(values: object) -> object:
    """Drops null measurements, and converts the others' names to lower case."""
    if not isinstance(values, dict):
        return values
    named = {str(name).strip().lower(): v for name, v in values.items() if v is not None}
    if any(isinstance(value, bool) for value in named.values()):
        raise ValueError("must hold numbers, not true or false")
    if len(named) < sum(value is not None for value in values.values()):
        raise ValueError("must name each value once. Names that differ only in case are the same")
    return named


def _roman_numeral(size: object) -> object:
    text = str(size).strip().upper()
    return dict(zip("12345", ("I", "II", "III", "IV", "V"), strict=True)).get(text, text)


def _verdict_code(words: object) -> object:
    code = as_code(words)
    return _VERDICTS.get(code, code) if isinstance(code, str) else code


def hemifield_of(words: object) -> object:
    """Turns the wording of a glaucoma hemifield test's result into Papilla's code for it."""
    if not isinstance(words, str):
        return words
    code = "_".join(re.findall("[a-z]+", words.casefold())).removesuffix("_of_sensitivity")
    code = code.replace("borderline_general", "borderline_and_general")
    return _verdict_code(code.replace("high_sensitivity", "high"))


MEASURED_KINDS = tuple(kind.value for kind in Kind if kind is not Kind.TOPOGRAPHY)
if TYPE_CHECKING:
    MeasuredKind = str
else:
    MeasuredKind = Annotated[Literal[MEASURED_KINDS], BeforeValidator(folded)]
Values = Annotated[dict[str, FiniteFloat], Field(max_length=200), BeforeValidator(_named_numbers)]
Orientation = Annotated[Literal["as_tested", "right_eye"], BeforeValidator(folded)]


Rate = Annotated[
    float, Field(ge=0, le=1, description="The error rate, from 0 to 1: send 15% as 0.15.")
]
Stimulus = Annotated[Literal["I", "II", "III", "IV", "V"], BeforeValidator(_roman_numeral)]

Luminance = Annotated[float, Field(ge=100, le=20_000)]
DeviceCategory = Annotated[
    Literal["within_normal_limits", "borderline", "outside_normal_limits"],
    BeforeValidator(_verdict_code),
]


class MeasurementFields(Filing):
    kind: MeasuredKind
    values: Values = Field(default_factory=dict, description="The measured values, by name.")
    manufacturer: Name | None = None
    signal_quality: float | None = Field(
        None, ge=0, le=100, description="The scan's signal quality, on its maker's scale."
    )
    circle_mm: float | None = Field(
        None, gt=0, le=20, description="The diameter of the RNFL circle, in mm."
    )
    circle_deg: float | None = Field(
        None, gt=0, le=60, description="The diameter of the RNFL circle, if it was set in degrees."
    )
    sector_layout: Annotated[SectorLayout, BeforeValidator(as_code)] | None = Field(
        None,
        description="How the RNFL circle is divided. By default, inferred from the thicknesses.",
    )
    rnfl_turn_deg: float | None = Field(
        None,
        ge=-45,
        le=45,
        description="The angle by which the OCT device rotated the RNFL sector boundaries.",
    )
    rnfl_profile_um: tuple[FiniteFloat | None, ...] | None = Field(
        None,
        min_length=64,
        max_length=4096,
        description=("RNFL thickness around the circle, in TSNIT order. Null where untraced."),
    )
    orientation: Orientation | None = Field(
        None,
        description="The layout of a left eye's data: as_tested, or right_eye if it is mirrored.",
    )
    points: tuple[Point, ...] = Field((), max_length=1000, description="A visual field's points.")
    false_positive_rate: Rate | None = None
    false_negative_rate: Rate | None = None
    fixation_loss_rate: Rate | None = None
    strategy: Name | None = None
    method: Name | None = Field(None, description="The method of tonometry, such as Goldmann.")
    stimulus_size: Stimulus | None = None
    max_luminance_asb: Luminance | None = Field(
        None, description="The luminance of the perimeter's 0 dB stimulus. Default: 10,000."
    )
    background_asb: float | None = Field(
        None, ge=1, le=1000, description="The perimeter's background luminance, usually 31.5."
    )
    device_hemifield: Annotated[Hemifield, BeforeValidator(hemifield_of)] | None = None
    device_category: DeviceCategory | None = Field(
        None, description="The OCT device's own classification of the scan."
    )
    unused: tuple[Name, ...] | None = Field(
        None,
        max_length=50,
        description="The names of items in the device's report that Papilla did not import.",
    )
    has_printout: bool | None = Field(None, description="True if the exam came from a PDF report.")

    def but(self, **changes: object) -> Self:
        """Copies the exam with some inputs changed. Unlike `model_copy`, it drops cached values."""
        copy = self.model_copy(update=changes)
        for name in vars(copy).keys() - type(self).model_fields.keys():
            del vars(copy)[name]
        return copy

    @property
    def is_mirrored(self) -> bool:
        """True if this is a left eye's data that still needs mirroring into right-eye layout."""
        return self.eye is Eye.OS and self.orientation == "as_tested"

    @property
    def instrument(self) -> str:
        """A short name for the device's maker, such as "zeiss", or else the device's own name."""
        words = (self.manufacturer or "").casefold().replace(",", " ").removeprefix("carl ").split()
        return words[0] if words else self.device or ""

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=set(Filing.model_fields), exclude_none=True)
