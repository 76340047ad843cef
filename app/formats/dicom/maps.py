"""Ophthalmic Thickness Maps (PS3.3 C.8.28) and Parametric Maps (A.75) as heights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydicom import Dataset, uid

from app.domain.errors import InvalidInput
from app.formats.grids.checks import Grid, check_shape, picture

_DEVIATION_MAPS = {"111931", "111932"}
_STANDARD_DEVIATION = "111786"
_LOSSY = {
    uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K,
}  # fmt: skip
_READABLE = {*uid.UncompressedTransferSyntaxes, uid.RLELossless, uid.JPEG2000Lossless}
_UM = {"um": 1.0, "mm": 1000.0}
_UPRIGHT = ("L", "F")
"""Rows run to the patient's left and columns to the feet: the fundus as a clinician sees it."""


def part(dataset: Dataset, keyword: str, *, within: bool = False) -> Sequence[Dataset]:
    """A sequence at the top level, or `within` the functional groups of the only frame."""
    groups = ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence") * within
    places = [*(each[0] for name in groups if (each := dataset.get(name))), dataset]
    return next((place.get(keyword) for place in places if place.get(keyword)), [])


def code_of(dataset: Dataset, keyword: str) -> str:
    return str(next((each.get("CodeValue") or "" for each in part(dataset, keyword)), ""))


def fields_of(dataset: Dataset) -> dict[str, Any]:
    _require_heights(dataset)
    measures = part(dataset, "PixelMeasuresSequence", within=True) or [dataset]
    if not (spacing := measures[0].get("PixelSpacing")):
        return {"unit": _unit(dataset), "topography_sd_um": _sd_um(dataset)}
    between_rows, between_columns = (round(1000 * float(mm), 6) for mm in spacing)
    return {
        "pixel_x_um": between_columns,
        "pixel_y_um": between_rows,
        "unit": _unit(dataset),
        "topography_sd_um": _sd_um(dataset),
    }


def grid_of(dataset: Dataset, no_data: float | None) -> Grid:
    """A map's real-world values. A stored value that is padding, or has no mapping, becomes NaN."""
    _require_heights(dataset)
    stored, unit = dataset.pixel_array, _unit(dataset)
    grid = np.full(stored.shape, np.nan)
    for mapping in _mappings(dataset):
        first, last = (
            mapping.get(f"DoubleFloatRealWorldValue{end}ValueMapped", usual)
            for end in ("First", "Last")
            for usual in [mapping.get(f"RealWorldValue{end}ValueMapped")]
        )
        covered = (stored >= np.float64(first)) & (stored <= np.float64(last))
        if table := mapping.get("RealWorldValueLUTData"):
            values = np.array(table, float)[stored[covered].astype(int) - first]
        else:
            slope, intercept = mapping.RealWorldValueSlope, mapping.RealWorldValueIntercept
            values = stored[covered].astype(float) * slope + intercept
        grid[covered] = values * _UM[code_of(mapping, "MeasurementUnitsCodeSequence")] / _UM[unit]
    for kind in ("", "Float", "DoubleFloat"):
        if (padding := dataset.get(f"{kind}PixelPaddingValue")) is not None:
            low, high = sorted([padding, dataset.get(f"{kind}PixelPaddingRangeLimit", padding)])
            grid[(stored >= low) & (stored <= high)] = np.nan
    if no_data is not None:
        grid[np.isclose(stored, no_data, rtol=1e-6, atol=0)] = np.nan
    return grid


def _require_heights(dataset: Dataset) -> None:
    syntax, image_type = dataset.file_meta.TransferSyntaxUID, set(dataset.get("ImageType") or ())
    if (compression := dataset.get("LossyImageCompression")) == "01" or (
        syntax in _LOSSY and not (compression == "00" and syntax == uid.JPEG2000)
    ):
        raise InvalidInput(
            "lossy_image", "The image is lossy, so its heights are not the device's."
        )
    if syntax not in (*_READABLE, uid.JPEG2000):
        raise InvalidInput(
            "unsupported_transfer_syntax",
            "The transfer syntax is not read. Send it uncompressed, as RLE or as JPEG 2000.",
        )
    if code_of(dataset, "OphthalmicThicknessMapTypeCodeSequence") in _DEVIATION_MAPS:
        raise _not_heights("a deviation map, which holds departures from a norm")
    is_of_disc = "ONH" in image_type or dataset.SOPClassUID == uid.ParametricMapStorage
    if not is_of_disc or "RETINAL_THICK" in image_type or _is_of("thickness", dataset):
        raise _not_heights("a thickness map")
    if _is_of("deviation", dataset):
        raise _not_heights("a deviation map, which holds departures from a norm")
    if dataset.get("OphthalmicMappingDeviceType") == "POLARIMETRY":
        raise _not_heights("a polarimeter's thickness map")
    if dataset.get("SamplesPerPixel", 1) != 1:
        raise picture("a colour")
    if dataset.get("BitsAllocated") == 8:
        raise picture("an 8-bit")
    if int(dataset.get("NumberOfFrames") or 1) != 1:
        raise _not_heights("a stack of several frames")
    check_shape((dataset.Rows, dataset.Columns))
    _require_upright(dataset)


def _require_upright(dataset: Dataset) -> None:
    """Refuses a mirrored or turned map, which would put a notch in the wrong sector."""
    letters = tuple(each[:1] for each in dataset.get("PatientOrientation") or ())
    is_turned = len(letters) == 2 and set(letters) <= set("LRFH") and letters != _UPRIGHT
    for plane in part(dataset, "PlaneOrientationSequence", within=True):
        to_left, _, row_to_head, _, _, column_to_head = plane.ImageOrientationPatient
        is_turned |= to_left < -0.5 or abs(row_to_head) > 0.5 or column_to_head > 0.5
    if is_turned:
        raise InvalidInput(
            "unsupported_orientation",
            "The file says that the map is mirrored or turned. Export it as L\\F.",
        )


def _is_of(quantity: str, dataset: Dataset) -> bool:
    """Whether the mappings say that it holds `quantity`. Only a Parametric Map's say so."""
    definitions = (d for m in _mappings(dataset) for d in part(m, "QuantityDefinitionSequence"))
    names = (c.get("CodeMeaning", "") for d in definitions for c in part(d, "ConceptCodeSequence"))
    return dataset.SOPClassUID == uid.ParametricMapStorage and quantity in " ".join(names).lower()


def _mappings(dataset: Dataset) -> list[Dataset]:
    found = part(dataset, "RealWorldValueMappingSequence", within=True)[:16]
    if lengths := [m for m in found if code_of(m, "MeasurementUnitsCodeSequence") in _UM]:
        return lengths
    raise _not_heights("a map with no real-world value mapping to um or mm")


def _unit(dataset: Dataset) -> str:
    return code_of(_mappings(dataset)[0], "MeasurementUnitsCodeSequence")


def _sd_um(dataset: Dataset) -> float | None:
    for rating in part(dataset, "OphthalmicThicknessMapQualityRatingSequence"):
        unit, value = code_of(rating, "MeasurementUnitsCodeSequence"), rating.get("NumericValue")
        if (
            code_of(rating, "ConceptNameCodeSequence") == _STANDARD_DEVIATION
            and unit in _UM
            and value
        ):
            return float(value) * _UM[unit]
    return None


def _not_heights(what: str) -> InvalidInput:
    detail = f"The file is {what}, not the surface heights of an optic nerve head."
    return InvalidInput("not_a_height_map", detail)
