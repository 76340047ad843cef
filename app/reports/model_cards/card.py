"""The model card that lies beside a bundle."""

from app.analysis.bundle import AnyBundle
from app.analysis.measurements.scoring import MeasurementModel
from app.analysis.predictors.scorer import HEADLINE
from app.analysis.progression.readings.noise import NoiseModel
from app.analysis.progression.series_model import SeriesModel
from app.analysis.topography.subtypes import SubtypeModel
from app.domain.results import NOTICE
from app.reports.model_cards.evaluation import counted, figure_tables, interval

_LIKE_ITS_DATA = "Its figures hold only for eyes and devices like those it was trained on."
_BY_AGE = "Healthy ageing is taken out as a straight line. Children are judged as 18-year-olds."
_NOT_BY_AGE = "Age is not an input, so the thinning of normal ageing raises the score."
_ABOUT = {
    "topography": (
        "It gives the probability, at even prior odds, that an optic disc is glaucomatous.",
        _LIKE_ITS_DATA,
        "Its checks for swelling, inversion and the wrong eye learnt from simulated faults.",
    ),
    "subtypes": (
        "It places a disc on a self-organising map of subtypes.",
        "The subtypes and their descriptions are computed. No expert has reviewed them.",
        "A subtype's share of glaucoma reflects the training data's mix, and is not a risk.",
        "A subtype's number means nothing under another version of the model.",
    ),
    "diagnosis": (
        "It gives the probability, at even prior odds, that a measurement is of a glaucoma eye.",
        _LIKE_ITS_DATA,
    ),
    "severity": (
        "It grades a glaucoma eye as early or advanced: a mean deviation below -6 dB.",
        _LIKE_ITS_DATA,
    ),
    "field_norms": (
        "It gives a field's deviations from healthy eyes of the same age.",
        "It learnt from the 24-2 grid. Norms at other places come from a smooth hill of vision.",
        "Its MD, PSD and probability levels are not a perimeter's own, and will differ from them.",
    ),
    "progression": (
        "It gives the probability, at even prior odds, that a follow-up shows progression.",
        _LIKE_ITS_DATA,
        "It is supporting evidence, and has no say in an eye's status.",
    ),
    "noise": (
        "It gives how much each followed measure varies between visits with no real change.",
        "A measure that its data did not hold keeps assumed values, which no series has checked.",
    ),
    "series": (
        "It tests a series of fields, or of their MDs, for loss, and forecasts MD.",
        "No eye has a label. A false alarm is a flagged series whose visits were shuffled.",
        "The forecast is of eyes under care that kept coming, whose treatment could change.",
    ),
    "rim": (
        "It gives the lower 95% and 99.9% limits of rim area in healthy discs of a given size.",
        _LIKE_ITS_DATA,
        "The limits depend on how the disc's contour is drawn.",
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
            _figures(bundle),
            "## Limits",
            "\n".join(f"- {limit}" for limit in (*provenance.limits, *limits)),
            "## Credit",
            provenance.credit,
            "## Terms",
            provenance.terms + "\n",
        ]
    )


def _figures(bundle: AnyBundle) -> str:
    model, evaluation = bundle.model, bundle.metrics.evaluation
    if isinstance(model, SubtypeModel):
        rows, columns, features = model.codebook.shape
        eyes = sum(subtype.eyes for subtype in model.subtypes)
        return f"From {eyes} usable maps, it has {rows} x {columns} units over {features} features."
    if isinstance(model, NoiseModel | SeriesModel):
        return "\n\n".join(figure_tables(bundle.metrics))
    if evaluation is None:
        return "{fields:.0f} reliable fields of {people:.0f} people were used.".format(
            **bundle.metrics.figures["Used"]
        )
    reads = f" It reads {', '.join(model.inputs)}." if isinstance(model, MeasurementModel) else ""
    return (
        f"{counted(evaluation)} By nested cross-validation, the headline AUROC is "
        f"{interval(evaluation.scores[HEADLINE].auroc)}. The other figures are under `metrics` in "
        f"manifest.json.{reads}"
    )
