"""How the HRT's parameters are shown."""

from app.reports.presenters import Presenter

PRESENTER = Presenter(
    title="HRT parameters",
    in_a_sentence="the HRT's parameters",
    followed={"rim_area_mm2": 0.3},
    position=2,
    labels={
        "a": ("Disc area", "mm²"),
        "ea": ("Effective area", "mm²"),
        "abr": ("Cup area", "mm²"),
        "mhc": ("Mean contour height", "mm"),
        "phc": ("Peak contour height", "mm"),
        "vbs": ("Volume below the surface", "mm³"),
        "vas": ("Volume above the surface", "mm³"),
        "vbr": ("Cup volume", "mm³"),
        "var": ("Rim volume", "mm³"),
        "md": ("Cup depth", "mm"),
        "tm": ("Cup shape", ""),
        "hic": ("Height in contour", "mm"),
        "hvc": ("Height variation of the contour", "mm"),
        "mr": ("Mean radius", "mm"),
        "rnf": ("RNFL thickness", "mm"),
        "mdic": ("Mean depth in contour", "mm"),
        "emd": ("Effective mean depth", "mm"),
        "mv": ("Mean variability", "mm"),
        "contour_rnfl": ("RNFL at the HRT's contour", "mm"),
    },
    first_series_speaks_for_all=True,
)
