"""Results in a clinician's words. Pages, PDFs, FHIR and CDS cards all say the same."""

import re
from collections.abc import Iterator
from datetime import date

from app.domain.exam import Exam, Kind, Status
from app.domain.eye import Eye
from app.domain.history import History, HistoryExam, NoisyReason, Progression, Rate, Series
from app.domain.recipes import Recipe
from app.domain.results import Action, Category, ModelInfo, Verdict
from app.domain.worklist import Concern
from app.reports.evidence import ExamEvidence
from app.reports.measures import SECTOR_NAMES, described

UNVALIDATED = "The model is not validated on this device."
EYES = {Eye.OD: "Right eye (OD)", Eye.OS: "Left eye (OS)"}
KINDS = {
    Kind.TOPOGRAPHY: "Disc topography",
    Kind.OCT: "OCT",
    Kind.VISUAL_FIELD: "Visual field",
    Kind.HRT_PARAMETERS: "HRT parameters",
    Kind.POLARIMETRY: "Polarimetry",
}
CATEGORIES = {
    Category.WITHIN_NORMAL_LIMITS: "Within normal limits",
    Category.BORDERLINE: "Borderline",
    Category.OUTSIDE_NORMAL_LIMITS: "Outside normal limits",
    Category.CANNOT_ASSESS: "Cannot be assessed",
}
PROGRESSIONS = {
    Progression.TOO_FEW_EXAMS: "Too few visits to judge progression",
    Progression.NO_CHANGE_DETECTED: "No progression detected",
    Progression.POSSIBLE: "Possible progression",
    Progression.LIKELY: "Likely progression",
}
CONCERNS = {
    Concern.LIKELY_PROGRESSION: "Likely progression",
    Concern.CLINICIAN_REVIEW: "Needs a clinician's look",
    Concern.OUTSIDE_NORMAL_LIMITS: "Outside normal limits",
    Concern.POSSIBLE_PROGRESSION: "Possible progression",
    Concern.RETAKE: "Retake",
    Concern.CHECK_FILING: "Check patient, eye and scale",
    Concern.UNCONFIRMED_CHANGE: "Unconfirmed change",
    Concern.BORDERLINE: "Borderline",
    Concern.NOT_ASSESSED: "Not assessed",
}
ACTIONS = {
    Action.RETAKE: "Retake",
    Action.FIX_METADATA: "Check the details sent",
    Action.CLINICIAN_REVIEW: "Examine the eye",
}
VERDICTS = {Verdict.GOOD: "Good", Verdict.SUSPECT: "Doubtful", Verdict.UNUSABLE: "Unusable"}
NOISE = {
    NoisyReason.UNUSABLE: "unusable",
    NoisyReason.UNRELIABLE: "unreliable",
    NoisyReason.ANOTHER_EYE: "looks like another eye",
    NoisyReason.UNLIKE_NEIGHBOURS: "unlike the visits around it",
    NoisyReason.FAR_FROM_CENTROID: "far from the other visits on the map",
    NoisyReason.SUBTYPE_REVERTS: "its subtype reverts",
    NoisyReason.CLINICIAN: "flagged by a reviewer",
}
RECIPES = {
    Recipe.ZERNIKE: "Glaucoma from disc topographies",
    Recipe.OCT: "Glaucoma from OCT",
    Recipe.HRT: "Glaucoma from HRT parameters",
    Recipe.POLARIMETRY: "Glaucoma from polarimetry",
    Recipe.SEVERITY: "Severity from OCT",
    Recipe.SUBTYPES: "Subtypes of discs",
    Recipe.RIM: "Norms for rim area",
    Recipe.FIELDS: "Norms for visual fields",
}
"""Those that the service can train."""
_SCORES = {
    "bayesian_network": "Bayesian network",
    "svm": "Support vector machine",
    "mlp": "Neural network",
    "c45_tree": "Decision tree",
    "cart": "Decision tree",
    "cup_rvm": "Cup shape",
    "lda": "Linear discriminant",
    "linear_svm": "Linear SVM",
    "glm": "Logistic model",
    "gam": "Additive model",
}
_AMONG_HEALTHY = {
    Category.WITHIN_NORMAL_LIMITS: "80% of healthy eyes score in this range.",
    Category.BORDERLINE: "It scores higher than 80% of healthy eyes, but not 95%.",
    Category.OUTSIDE_NORMAL_LIMITS: "It scores higher than 95% of healthy eyes.",
}


def day(when: date | None) -> str:
    return f"{when.day} {when:%b %Y}" if when else ""


def percent(probability: float) -> str:
    """Rounding never makes it look certain."""
    if 0.01 <= probability <= 0.99:
        return f"{probability:.0%}"
    return "over 99%" if probability > 0.5 else "under 1%"


def p_value(p: float | None) -> str:
    return "" if p is None else "p<0.001" if p < 0.001 else f"p={p:.2g}"


def headline(exam: Exam) -> str:
    if exam.assessment:
        return CATEGORIES[exam.assessment.category]
    return "Analysis failed" if exam.status is Status.FAILED else "Being analysed"


def explanation(exam: Exam) -> Iterator[str]:
    if (found := exam.assessment) is None:
        yield f"{exam.failure} Send it again." if exam.failure else "There is no result yet."
        return
    if found.category is Category.CANNOT_ASSESS:
        yield "This is not a normal result: nothing can be said from this exam."
    if found.probability is not None:
        yield _AMONG_HEALTHY[found.category]
        yield (
            f"The probability of glaucoma is {percent(found.probability)} in a clinic where half "
            f"of all eyes have it, and {percent(found.given(0.05).posttest_probability or 0)} "
            "where one in twenty has."
        )
    if (field := exam.visual_field) and field.md_db is not None:
        yield f"MD is {field.md_db:.1f} dB and PSD {field.psd_db:.1f} dB."
        yield from [f"The Hodapp stage is {field.stage}."] * (field.stage != "none")
    yield from found.reasons
    if found.severity:
        yield f"If it is glaucoma, it looks {found.severity.grade}."


def cautions(evidence: ExamEvidence) -> Iterator[str]:
    """What must be read together with the finding."""
    exam = evidence.exam
    if exam.quality and exam.quality.verdict is Verdict.SUSPECT:
        yield "The quality is doubtful, so the result may be wrong."
    if evidence.noisy_reasons and exam.quality and exam.quality.usable:
        yield f"Left out of trends: {noise(evidence.noisy_reasons)}."
    if exam.excluded:
        yield "A reviewer has excluded this exam."
    found = exam.assessment
    if found and found.model and found.category is not Category.CANNOT_ASSESS:
        yield from [UNVALIDATED] * is_unvalidated(exam)


def is_unvalidated(exam: Exam) -> bool:
    model = exam.assessment and exam.assessment.model
    return not (model and model.validated_on_this_device)


def noise(reasons: tuple[NoisyReason, ...]) -> str:
    return "; ".join(NOISE[reason] for reason in reasons)


def standing(exam: HistoryExam) -> str:
    """Why it is left out of the trends, if it is."""
    if exam.excluded:
        return "excluded"
    return "unconfirmed until the next visit" if exam.unconfirmed else noise(exam.noisy_reasons)


def model(info: ModelInfo) -> str:
    state = "Validated" if info.validated_on_this_device else "Not validated"
    return f"{info.name} {info.version}. {state} on this device. Trained on: {info.trained_on}"


def classifier(name: str) -> str:
    if sector := re.fullmatch("cup_rvm_(.+)", name):
        return f"Cup shape, {SECTOR_NAMES[sector[1]]}"
    return _SCORES.get(name, name.replace("_", " ").capitalize())


def course(history: History) -> Iterator[str]:
    """What follows the status of progression."""
    found = history.progression
    if found.status is Progression.TOO_FEW_EXAMS:
        yield "It takes four usable visits of one kind, on one device."
    else:
        grounds, _, rest = found.summary.partition(", from ")[2].partition(".")
        yield f"From {grounds} ({p_value(found.p_value)}).{rest}"
    if found.status is Progression.POSSIBLE:
        yield "The next visit can confirm it."
    if found.agreeing_sectors:
        sectors = ", ".join(SECTOR_NAMES[sector] for sector in found.agreeing_sectors)
        yield f"Structure and field agree on these parts of the disc: {sectors}."
    if found.status is not Progression.LIKELY:
        for each in (s for s in history.series if s.status is Progression.LIKELY):
            yield f"{series_name(each)} showed likely progression."
    if not history.up_to_date:
        yield "The latest exams or changes are not reflected yet."


def series_name(series: Series) -> str:
    name = ", ".join(filter(None, [KINDS[series.kind], series.layout, series.device]))
    return (
        f"{name} ({' to '.join(dict.fromkeys(map(day, (series.first_visit, series.last_visit))))})"
    )


def rate(found: Rate, unit: str) -> str:
    digits = 2 if unit == "dB" else 1
    per_year, low, high = (f"{v:+.{digits}f}" for v in (found.per_year, found.low, found.high))
    return f"{per_year} {unit} a year (95% interval {low} to {high})"


def series_findings(series: Series) -> Iterator[str]:
    p = f", {p_value(series.p_value)}" if series.p_value else ""
    yield f"{PROGRESSIONS[series.status]} (usable visits: {series.visits}{p})."
    if loss := series.loss:
        yield (
            f"The surface has sunk over {loss.area_mm2:.2f} mm², mostly {SECTOR_NAMES[loss.sector]}"
            f", by up to {loss.fastest_um_per_year:.0f} µm a year."
        )
    elif least := series.smallest_detectable_um_per_year:
        yield f"A notch that deepens by under {least:.0f} µm a year could be missed."
    name, unit = described(series.followed or "")
    if found := series.rates.get(series.followed or ""):
        beyond = ", beyond normal ageing" if found.beyond_ageing else ""
        band = f" This rate is {series.rate_band}." if series.rate_band else ""
        yield f"{name}: {rate(found, unit)}{beyond}.{band}"
    if ahead := series.projection:
        within = f"95% interval {ahead.low:g} to {ahead.high:g}"
        yield (
            f"In five years, on the trend of the last {ahead.years_used:g}: "
            f"{ahead.value:g} {unit} ({within})."
        )
