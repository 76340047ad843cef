"""Converting a DICOM image's stored pixels to lengths, by its real-world value mapping."""

import numpy as np
from pydicom import Dataset, uid
from pydicom.pixels.utils import pixel_array

from app.domain.errors import InvalidInput
from app.formats.dicom import jpeg
from app.formats.dicom.elements import code_of, first, part
from app.formats.grids.checks import Grid

UM = {"um": 1.0, "mm": 1000.0}

_LOSSY = {
    uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K,
}  # fmt: skip
_READABLE = {
    *uid.UncompressedTransferSyntaxes, *jpeg.DECODER_DEPENDENCIES, uid.RLELossless,
    uid.JPEG2000Lossless, uid.JPEG2000,
}  # fmt: skip


def require_exact_pixels(dataset: Dataset) -> None:
    syntax = dataset.file_meta.TransferSyntaxUID
    if (compression := dataset.get("LossyImageCompression")) == "01" or (
        syntax in _LOSSY and not (compression == "00" and syntax == uid.JPEG2000)
    ):
        detail = "The image has lossy compression, which alters heights. Export it uncompressed."
        raise InvalidInput("lossy_image", detail)
    if syntax not in _READABLE:
        detail = "Papilla cannot read this DICOM file's compression. Export it uncompressed."
        raise InvalidInput("unsupported_transfer_syntax", detail)


def mappings(dataset: Dataset, frame: int = 0) -> list[Dataset]:
    found = part(dataset, "RealWorldValueMappingSequence", frame)[:16]
    if lengths := [each for each in found if _unit(each) in UM]:
        return lengths
    raise not_heights("a map that gives no scale in um or mm")


def scale_of(dataset: Dataset, frame: int = 0) -> dict[str, str | float]:
    """A DICOM frame's height unit and pixel size, as `unit`, `pixel_x_um` and `pixel_y_um`."""
    scale: dict[str, str | float] = {"unit": _unit(mappings(dataset, frame)[0])}
    spacing = first(dataset, "PixelMeasuresSequence", frame).get("PixelSpacing")
    if spacing := spacing or dataset.get("PixelSpacing"):
        scale["pixel_y_um"], scale["pixel_x_um"] = (round(1000 * float(mm), 6) for mm in spacing)
    return scale


def grid_of(dataset: Dataset, no_data: float | None, frame: int = 0) -> Grid:
    """Converts a DICOM frame's pixels to lengths. Padding and unmapped values become NaN."""
    stored, frame_mappings = pixel_array(dataset, index=frame), mappings(dataset, frame)
    grid = np.full(stored.shape, np.nan)
    for mapping in frame_mappings:
        low, high = _mapped_range(mapping, stored.dtype.kind)
        covered = (stored >= np.float64(low)) & (stored <= np.float64(high))
        if table := mapping.get("RealWorldValueLUTData"):
            values = np.array(table, float)[stored[covered].astype(int) - int(low)]
        else:
            slope, intercept = mapping.RealWorldValueSlope, mapping.RealWorldValueIntercept
            values = stored[covered].astype(float) * slope + intercept
        grid[covered] = values * UM[_unit(mapping)] / UM[_unit(frame_mappings[0])]
    for kind in ("", "Float", "DoubleFloat"):
        if (padding := dataset.get(f"{kind}PixelPaddingValue")) is not None:
            ends = padding, dataset.get(f"{kind}PixelPaddingRangeLimit", padding)
            low, high = sorted(
                each if kind else _with_pixel_sign(each, stored.dtype.kind) for each in ends
            )
            grid[(stored >= low) & (stored <= high)] = np.nan
    if no_data is not None:
        grid[np.isclose(stored, no_data, rtol=1e-6, atol=0)] = np.nan
    return grid


def not_heights(what: str) -> InvalidInput:
    return InvalidInput(
        "not_a_height_map",
        f"The file is {what}, not the surface heights of an optic nerve head. Export the "
        "topography, or send the device's measurements.",
    )


def _mapped_range(mapping: Dataset, kind: str) -> tuple[float, float]:
    """The range of a DICOM image's stored pixel values that stand for real lengths."""
    low, high = (mapping.get(f"RealWorldValue{end}ValueMapped") for end in ("First", "Last"))
    if low is None or high is None:
        low, high = -np.inf, np.inf
    elif low > high or (kind == "i" and low >= 2**15):
        low, high = _with_pixel_sign(low, kind), _with_pixel_sign(high, kind)
    return (
        mapping.get("DoubleFloatRealWorldValueFirstValueMapped", low),
        mapping.get("DoubleFloatRealWorldValueLastValueMapped", high),
    )


def _with_pixel_sign(value: int, kind: str) -> int:
    """Reads a 16-bit DICOM number as signed or unsigned, to match the image's pixels.

    Files often declare the wrong one of the two.
    """
    return value % 2**16 if kind == "u" else (value + 2**15) % 2**16 - 2**15


def _unit(mapping: Dataset) -> str:
    return code_of(mapping, "MeasurementUnitsCodeSequence")
