"""The values that a measurement can hold, each with the range beyond which it is implausible."""

from app.domain.exam import Kind

Limits = dict[str, tuple[float, float]]

SECTOR_SPANS = {"t": (-45, 45), "ts": (45, 85), "ns": (85, 125), "n": (125, 235), "ni": (235, 275),
                "ti": (275, 315)}  # fmt: skip
"""Of each OCT sector, after Garway-Heath, in degrees from temporal through superior."""

SECTOR_DEGREES = {sector: end - start for sector, (start, end) in SECTOR_SPANS.items()}
"""The global value is the sectors' mean, weighted by these widths."""

RINGS = ("rnfl", "rnfl41", "rnfl47", "mrw")
MD = "md_db"
"""The field's mean deviation. It is the device's own, and never a model's input."""


def _ring(stem: str, whole: tuple[float, float], sector: tuple[float, float]) -> Limits:
    return {f"{stem}_g_um": whole} | {f"{stem}_{name}_um": sector for name in SECTOR_DEGREES}


def _regions(stem: str, whole: tuple[float, float], part: tuple[float, float]) -> Limits:
    return {f"{stem}g": whole} | {stem + region: part for region in "tsni"}


_OCT: Limits = {
    **_ring("rnfl", (20, 250), (5, 350)),
    **_ring("rnfl41", (10, 300), (0, 700)),
    **_ring("rnfl47", (10, 300), (0, 700)),
    **_ring("mrw", (25, 800), (5, 1000)),
    "bmo_area_mm2": (0.4, 8),
    **{f"rnfl_quadrant_{quadrant}_um": (5, 350) for quadrant in "tsni"},
    **{f"rnfl_clock_{hour}_um": (2, 400) for hour in range(1, 13)},
    "disc_area_mm2": (0.4, 8),
    **dict.fromkeys(("cup_area_mm2", "rim_area_mm2", "topographic_cup_area_mm2"), (0, 8)),
    **{f"{way}_cup_disc_ratio": (0, 1) for way in ("area", "horizontal", "vertical")},
    "cup_volume_mm3": (0, 5),
    "vertical_integrated_rim_area_mm3": (0, 5),
    "horizontal_integrated_rim_width_mm2": (0, 5),
    **{f"macula_{ring}_{side}_um": (80, 700) for ring in ("inner", "outer") for side in "tsni"},
    **dict.fromkeys(("macula_centre_um", "macula_mean_um"), (80, 700)),
    "macula_volume_mm3": (2, 20),
}

_HRT: Limits = {
    **_regions("a", (0.5, 8), (0.05, 3)),
    **_regions("ea", (0, 8), (0, 3)),
    **_regions("abr", (0, 8), (0, 3)),
    **_regions("mhc", (-1, 1), (-1, 1)),
    **_regions("phc", (-1, 1), (-1, 1)),
    **_regions("vbs", (0, 6), (0, 3)),
    **_regions("vas", (0, 3), (0, 2)),
    **_regions("vbr", (0, 6), (0, 3)),
    **_regions("var", (0, 3), (0, 2)),
    **_regions("md", (0, 2.5), (-0.5, 2.5)),
    **_regions("tm", (-1, 1), (-1, 1)),
    **{"hic": (-1, 2), "hvc": (0.02, 2), "mr": (0.4, 1.6), "rnf": (-0.5, 1)},
    **{"mdic": (-0.5, 1.5), "emd": (0, 1.5), "mv": (0, 0.3)},
}

_POLARIMETRY: Limits = {
    **{f"{part}_um": (10, 200) for part in ("average", "superior", "inferior")},
    **dict.fromkeys(("superior_maximum_um", "inferior_maximum_um"), (10, 250)),
    "thickness_sd_um": (1, 80),
    **dict.fromkeys(("normalised_superior_area", "normalised_inferior_area"), (0, 1)),
    **dict.fromkeys(("superior_ratio", "inferior_ratio", "superior_nasal_ratio"), (0.1, 20)),
    **dict.fromkeys(("maximum_modulation", "ellipse_modulation"), (0, 30)),
    "symmetry": (0.1, 10),
    **{f"sector_{number}_um": (1, 250) for number in range(1, 65)},
}

_FIELD: Limits = {"psd_db": (0, 25), "vfi_percent": (0, 100)}

PARAMETERS: dict[Kind, Limits] = {
    kind: {**limits, MD: (-40, 10)}
    for kind, limits in {
        Kind.OCT: _OCT,
        Kind.HRT_PARAMETERS: _HRT,
        Kind.POLARIMETRY: _POLARIMETRY,
        Kind.VISUAL_FIELD: _FIELD,
    }.items()
}


def mirrored(values: dict[str, float]) -> dict[str, float]:
    """Only clock hours depend on the eye."""
    hours = {f"rnfl_clock_{h}_um": f"rnfl_clock_{(12 - h) or 12}_um" for h in range(1, 13)}
    return {hours.get(name, name): value for name, value in values.items()}
