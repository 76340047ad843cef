"""Assesses a visual field that has no points: only the perimeter's MD, and perhaps PSD and VFI."""

from app.analysis.fields.methods import SCREENING, other_methods
from app.analysis.fields.norms import FieldNorms
from app.domain.inputs.measurements import MD, PSD, VFI, MeasurementFields
from app.domain.results import Assessment, Category, ModelInfo
from app.domain.visual_field import INDICES_ALONE, FieldAnalysis

_FAR_LEVEL, _LOW_VFI_PERCENT = 0.005, 90
_ONLY_AN_MD = (
    "The MD is normal, but an MD alone cannot rule out a local defect. Add the PSD or the "
    "hemifield test. This field still counts in trends."
)
_NO_LIMITS = "MD and PSD can be judged only for white-on-white threshold tests of size III."


def assess_indices(
    field: MeasurementFields, norms: FieldNorms, info: ModelInfo
) -> tuple[FieldAnalysis, Assessment]:
    """Compares a perimeter's MD and PSD, which already allow for age, with healthy eyes' limits."""
    if (methods := other_methods(field)) or field.stimulus_size not in (None, "III"):
        reason = _NO_LIMITS + " This field still counts in trends." * (SCREENING not in methods)
        return FieldAnalysis(INDICES_ALONE, []), Assessment.refused((reason,), None)
    md_db, psd_db, vfi = field.values[MD], field.values.get(PSD), field.values.get(VFI)
    md_p, psd_p = norms.p_of(MD, md_db), norms.p_of(PSD, psd_db)
    category, reasons = _verdict(field, md_p, psd_p)
    analysis = FieldAnalysis(
        INDICES_ALONE, [], md_db, md_p, psd_db, psd_p,
        stage=stage_by_md(md_db, category), model=info, vfi_percent=vfi,
    )  # fmt: skip
    return analysis, Assessment(category, None, None, {}, reasons, info)


def _verdict(
    field: MeasurementFields, md_p: float | None, psd_p: float | None
) -> tuple[Category, tuple[str, ...]]:
    hemifield = field.device_hemifield
    signs = {
        "PSD is higher than in 95% of healthy fields.": psd_p,
        "MD is worse than in 95% of healthy fields.": md_p,
        "The perimeter's own hemifield test is not within normal limits.": (
            hemifield not in (None, "within_normal_limits")
        ),
        f"VFI is under {_LOW_VFI_PERCENT}%.": field.values.get(VFI, 100) < _LOW_VFI_PERCENT,
    }
    reasons = tuple(sign for sign, present in signs.items() if present)
    if _FAR_LEVEL in (md_p, psd_p) or hemifield == "outside_normal_limits":
        return Category.OUTSIDE_NORMAL_LIMITS, reasons
    if reasons:
        return Category.BORDERLINE, reasons
    if PSD in field.values or hemifield:
        return Category.WITHIN_NORMAL_LIMITS, ()
    return Category.CANNOT_ASSESS, (_ONLY_AN_MD,)


def stage_by_md(md_db: float, category: Category | None) -> str | None:
    """Stages a visual field as early, moderate or severe by Hodapp's MD limits alone."""
    if md_db <= -6:
        return "severe" if md_db < -12 else "moderate"
    if category is Category.OUTSIDE_NORMAL_LIMITS:
        return "early"
    return "none" if category is Category.WITHIN_NORMAL_LIMITS else None
