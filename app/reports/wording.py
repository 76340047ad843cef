"""The wording of results, shared by the pages, PDFs, FHIR resources and EHR cards."""

import re
import unicodedata
from collections.abc import Iterator
from datetime import date

from app.domain.exam import Exam, Kind, Status
from app.domain.eye import Eye
from app.domain.history import NoisyReason, Progression
from app.domain.models.recipe_names import Recipe
from app.domain.patient import Person, Reviewed
from app.domain.results import Action, Assessment, Category, ModelInfo, Verdict
from app.domain.treatment import Treatment
from app.domain.triage import Concern
from app.reports import field_wording, presenters
from app.reports.measures import SECTOR_NAMES, described
from app.reports.views import ExamView

UNVALIDATED = "The model is not validated on this device."
FIELD_MARKS = (
    "Marked points are worse than in the two baseline fields. Circle: on one field. Diamond: on "
    "two in a row. Triangle: on three or more."
)
EYES = {Eye.OD: "Right eye (OD)", Eye.OS: "Left eye (OS)"}
KINDS = {kind: presenters.of(kind).title for kind in Kind}
CATEGORIES = {
    Category.WITHIN_NORMAL_LIMITS: "Within normal limits",
    Category.BORDERLINE: "Borderline",
    Category.OUTSIDE_NORMAL_LIMITS: "Outside normal limits",
    Category.CANNOT_ASSESS: "Cannot be assessed",
}
PROGRESSIONS = {
    Progression.TOO_FEW_EXAMS: "Too little evidence to judge progression",
    Progression.NO_CHANGE_DETECTED: "No progression detected",
    Progression.POSSIBLE: "Possible progression",
    Progression.LIKELY: "Likely progression",
}
CONCERNS = {
    Concern.VERY_HIGH_PRESSURE: "Very high pressure",
    Concern.LOW_PRESSURE: "Very low pressure",
    Concern.NEUROLOGICAL_PATTERN: "Neurological pattern",
    Concern.THICKENING: "Thickening",
    Concern.CONVERTING: "May be converting",
    Concern.LIKELY_PROGRESSION: "Likely progression",
    Concern.LARGE_DROP: "Large drop",
    Concern.PRESSURE_RISE: "Pressure has risen",
    Concern.ACUITY_LOSS: "Acuity has fallen",
    Concern.CLINICIAN_REVIEW: "Needs a clinician's look",
    Concern.POSSIBLE_PROGRESSION: "Possible progression",
    Concern.HIGH_PRESSURE: "High pressure",
    Concern.OUTSIDE_NORMAL_LIMITS: "Outside normal limits",
    Concern.LIKELY_ARTEFACT: "Likely artefact",
    Concern.OVERDUE: "Overdue",
    Concern.RETAKE: "Retake",
    Concern.CHECK_FILING: "Check patient, eye and scale",
    Concern.UNCONFIRMED_CHANGE: "Unconfirmed change",
    Concern.BORDERLINE: "Borderline",
    Concern.NOT_ASSESSED: "Not assessed",
}
RATES = "false_positive_rate", "false_negative_rate", "fixation_loss_rate"
SIGNS_OF_SWELLING = "swollen_disc", "thick_rnfl"
"""The codes of the quality findings that may mean a swollen disc."""
DIAGNOSES = {
    "glaucoma": "Glaucoma",
    "suspect": "Glaucoma suspect",
    "ocular_hypertension": "Ocular hypertension",
    "none": "No glaucoma",
}
LENSES = {"clear": "Clear lens", "cataract": "Cataract", "implant": "Lens implant"}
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
    NoisyReason.FAR_FROM_CENTROID: "its disc shape is far from the other visits'",
    NoisyReason.SUBTYPE_REVERTS: "its disc shape changed, and then changed back",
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
    Recipe.SERIES: "Progression in fields",
}
"""The title of each kind of model that a clinic can train on its own exams."""
_RIGHT_TO_LEFT = "R", "AL", "AN", "RLE", "RLO", "RLI"
_SCORES = {
    "bayesian_network": "Bayesian network",
    "svm": "Support vector machine",
    "mlp": "Neural network",
    "magnitude_network": "Bayesian network, magnitudes only",
    "magnitude_svm": "Support vector machine, magnitudes only",
    "magnitude_mlp": "Neural network, magnitudes only",
    "c45_tree": "Decision tree",
    "cart": "Decision tree",
    "cup_rvm": "Cup shape",
    "lda": "Linear discriminant",
    "linear_svm": "Linear SVM",
    "glm": "Logistic model",
    "gam": "Additive model",
}
_AMONG_HEALTHY = {
    Category.WITHIN_NORMAL_LIMITS: "80% of healthy eyes have a glaucoma score in this range.",
    Category.BORDERLINE: "Only 5% to 20% of healthy eyes have so high a glaucoma score.",
    Category.OUTSIDE_NORMAL_LIMITS: "Under 5% of healthy eyes have so high a glaucoma score.",
}


def day(when: date | None) -> str:
    return f"{when.day} {when:%b %Y}" if when else ""


def percent(probability: float) -> str:
    """A probability as a percentage, with "under 1%" and "over 99%" in place of 0% and 100%."""
    if 0.01 <= probability <= 0.99:
        return f"{probability:.0%}"
    return "over 99%" if probability > 0.5 else "under 1%"


def percentile(value: float | None) -> str:
    if value is None:
        return ""
    return "under 1" if value < 1 else "over 99" if value > 99 else f"{value:.0f}"


def p_value(p: float | None) -> str:
    return "" if p is None else "p<0.001" if p < 0.001 else f"p={p:.2g}"


def reading(exam: Exam) -> str | None:
    """Formats the result of a usable pressure or acuity exam. Returns None for any other exam."""
    worded = presenters.of(exam.kind).reading
    return worded(exam) if worded and exam.quality and exam.quality.usable else None


def headline(exam: Exam) -> str:
    if values := reading(exam):
        return values[0].upper() + values[1:]
    if exam.assessment:
        return CATEGORIES[exam.assessment.category]
    return "Analysis failed" if exam.status is Status.FAILED else "Being analysed"


def explanation(exam: Exam) -> Iterator[str]:
    if (found := exam.assessment) is None:
        yield f"{exam.failure} Send it again." if exam.failure else "There is no result yet."
        return
    if found.category is Category.CANNOT_ASSESS and not reading(exam):
        yield "Papilla could not judge this exam. This is not a normal result."
    if found.probability is not None:
        yield _thin_sectors(found) or _AMONG_HEALTHY[found.category]
        yield (
            f"The probability of glaucoma is {percent(found.probability)} in a clinic where half "
            f"the eyes have glaucoma, and {percent(found.given(0.05).posttest_probability or 0)} "
            "in a clinic where one eye in twenty has glaucoma."
        )
    yield from field_wording.facts(exam)
    yield from found.reasons
    yield from field_wording.notes(exam)
    if found.severity:
        yield f"If this eye has glaucoma, the disease looks {found.severity.grade}."


def in_brief(exam: Exam) -> list[str]:
    """Short notes for an exam in a list: a scan's thin sectors, or a visual field's indices."""
    thin = exam.assessment and _thin_sectors(exam.assessment)
    return [thin] if thin else list(field_wording.facts(exam))


def _thin_sectors(found: Assessment) -> str:
    names = [described(name)[0] for name in found.thin_sectors]
    return f"Clearly thin for age: {'; '.join(names)}." if names else ""


def cautions(view: ExamView) -> Iterator[str]:
    """The warnings to show with an exam's result, such as poor quality or an unvalidated model."""
    exam = view.exam
    if view.twin_id:
        yield "The same data are filed twice, so this result may belong to another eye."
    elif exam.quality and exam.quality.may_be_misfiled:
        yield "The exam's name or birth date is not this patient's, so it may be someone else's."
    elif exam.quality and exam.quality.verdict is Verdict.SUSPECT:
        yield "The exam's quality is doubtful, so the result may be wrong."
    if view.noisy_reasons and exam.quality and exam.quality.usable:
        yield f"Left out of trends: {noise(view.noisy_reasons)}."
    if exam.excluded:
        yield "A reviewer has excluded this exam."
    found = exam.assessment
    is_scored = found and found.model and found.category is not Category.CANNOT_ASSESS
    if is_scored and is_unvalidated(exam):
        yield UNVALIDATED


def is_unvalidated(exam: Exam) -> bool:
    model = exam.assessment and exam.assessment.model
    return not (model and model.validated_on_this_device)


def born(patient: Person) -> str:
    facts = [f"Born {day(patient.birth_date)}."] * bool(patient.birth_date)
    return " ".join(facts + [f"Sex: {patient.sex}."] * bool(patient.sex))


def treatment(given: Treatment) -> str:
    if given.ended_on:
        return f"{given.kind}, {day(given.started_on)} to {day(given.ended_on)}"
    return f"{given.kind}, {'since ' * (given.kind == 'medication')}{day(given.started_on)}"


def review(done: Reviewed) -> str:
    """Says who reviewed an eye and when, and what target pressure and next visit they set."""
    target = f" Target {done.target_iop_mmhg:g} mmHg." if done.target_iop_mmhg else ""
    due = f" Next visit {day(done.next_due)}." if done.next_due else ""
    return f"Reviewed by {shortened(done.by, 40)} on {day(done.at)}.{target}{due}"


def shortened(text: str, most: int) -> str:
    return isolated(text if len(text) <= most else f"{text[: most - 1]}…")


def isolated(text: str) -> str:
    """Wraps a user's text so that right-to-left letters cannot reorder the line around it."""
    if any(unicodedata.bidirectional(letter) in _RIGHT_TO_LEFT for letter in text):
        return f"\N{FIRST STRONG ISOLATE}{text}\N{POP DIRECTIONAL ISOLATE}"
    return text


def noise(reasons: tuple[NoisyReason, ...]) -> str:
    return "; ".join(NOISE[reason] for reason in reasons)


def model(info: ModelInfo) -> str:
    state = "Validated" if info.validated_on_this_device else "Not validated"
    return f"{info.name} {info.version}. {state} on this device. Trained on: {info.trained_on}"


def classifier(name: str) -> str:
    if sector := re.fullmatch("cup_rvm_(.+)", name):
        return f"Cup shape, {SECTOR_NAMES[sector[1]]}"
    return _SCORES.get(name, name.replace("_", " ").capitalize())
