"""The model card (CARD.md): a model's purpose, training data, limits, terms and figures."""

from collections.abc import Iterator

from app.analysis.bundle import AnyBundle
from app.analysis.measurements.scoring import MeasurementModel
from app.analysis.predictors.scorer import HEADLINE
from app.analysis.topography.subtypes import SubtypeModel
from app.domain.results import NOTICE
from app.reports.model_cards.evaluation import interval, training_report

_LIKE_ITS_DATA = (
    "The measured performance applies only to eyes and devices like the training data's."
)
_BY_AGE = "Inputs are corrected for age by linear regression. Children are judged as 18-year-olds."
_NOT_BY_AGE = "Age is not an input, so normal age-related thinning raises the glaucoma score."
_ABOUT = {
    "topography": (
        "This model gives the probability, at even prior odds, that an optic disc is glaucomatous.",
        _LIKE_ITS_DATA,
        "Three scan quality checks were trained on simulated faults. The checks detect a swollen "
        "disc, an inverted surface (heights sent as depths), and a scan labelled as the wrong eye.",
    ),
    "subtypes": (
        "This model assigns an optic disc to a subtype of shape, on a self-organising map.",
        "The subtypes and their descriptions come from clustering. No expert has reviewed them.",
        "How common glaucoma was in a subtype of disc does not give one patient's risk.",
        "Subtypes are numbered afresh in each version of the model.",
    ),
    "diagnosis": (
        "This model gives the probability of glaucoma, at even prior odds, from a device's "
        "measurements.",
        _LIKE_ITS_DATA,
    ),
    "severity": (
        "This model grades glaucoma as early or advanced (a mean deviation below -6 dB).",
        _LIKE_ITS_DATA,
    ),
    "field_norms": (
        "This model gives a visual field's deviations from healthy eyes of the same age.",
        "Normal values were fitted at the 24-2 points. Values at other points are estimated.",
        "The model's MD, PSD and probability plots will differ from a perimeter's printout.",
    ),
    "progression": (
        "This model gives the probability, at even prior odds, that a follow-up visit shows "
        "progression.",
        _LIKE_ITS_DATA,
        "The model's result is supporting evidence, and never changes an eye's progression status.",
    ),
    "noise": (
        "This model gives the test-retest variability of each measure used to judge progression.",
        "If a measure is missing from the training data, its variability is an assumption that "
        "has not been checked on real patients.",
    ),
    "series": (
        "This model detects progression in a series of visual fields or MDs. It also forecasts MD.",
        "The training data do not say which eyes progressed. False alarms were therefore measured "
        "by shuffling each eye's visits, which removes any real trend.",
        "The forecast assumes usual care. It was fitted to patients who kept attending, and whose "
        "treatment was free to change.",
    ),
    "rim": (
        "This model gives the lower 95% and 99.9% limits of rim area in healthy discs of a given "
        "size.",
        _LIKE_ITS_DATA,
        "The normal limits of rim area depend on how the disc margin is outlined.",
    ),
}


def model_card(bundle: AnyBundle) -> str:
    provenance, (purpose, *limits) = bundle.provenance, _ABOUT[bundle.model.kind]
    if isinstance(bundle.model, MeasurementModel):
        limits.append(_BY_AGE if bundle.model.ageing else _NOT_BY_AGE)
    return "\n\n".join(
        [
            f"# {bundle.name}",
            f"Version {bundle.version}, of the recipe `{bundle.recipe}`. {purpose}",
            NOTICE,
            "## Trained on",
            provenance.trained_on,
            *_summary(bundle),
            "## Limits",
            "\n".join(f"- {limit}" for limit in (*provenance.limits, *limits)),
            "## Credit",
            provenance.credit,
            "## Terms",
            provenance.terms,
            "## Measured figures",
            training_report(bundle) + "\n",
        ]
    )


def _summary(bundle: AnyBundle) -> Iterator[str]:
    model = bundle.model
    if evaluation := bundle.metrics.evaluation:
        auroc = interval(evaluation.scores[HEADLINE].auroc)
        yield f"By nested cross-validation over patients, the model's AUROC is {auroc}."
    if isinstance(model, MeasurementModel):
        yield f"The model's inputs are {', '.join(model.inputs)}."
    if isinstance(model, SubtypeModel):
        rows, columns, features = model.codebook.shape
        eyes = sum(subtype.eyes for subtype in model.subtypes)
        yield f"The {rows} x {columns} map was trained on {features} features of {eyes} scans."
