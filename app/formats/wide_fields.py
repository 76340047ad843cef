"""A `WideField` as the bytes that a result keeps, so that a history reads no upload again."""

import numpy as np

from app.analysis.topography.wide_field import R_MM, WideField

_PIXEL = np.dtype([("height_um", "<f4"), ("known", "?")])


def pack_field(field: WideField) -> bytes:
    pixels = np.empty(R_MM.shape, _PIXEL)
    pixels["height_um"], pixels["known"] = field.heights_um, field.known
    return pixels.tobytes()


def unpack_field(data: bytes) -> WideField:
    pixels = np.frombuffer(data, _PIXEL).reshape(R_MM.shape)
    return WideField(pixels["height_um"].astype(float), pixels["known"].copy())
