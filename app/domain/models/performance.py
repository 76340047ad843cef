"""The figures of a model's performance. Glaucoma, or advanced glaucoma, is the positive class."""

from dataclasses import dataclass, field

SPECIFICITIES = (75, 80, 90, 95)


@dataclass(frozen=True)
class Estimate:
    """An estimate with its 95% interval, by default from a bootstrap over patients."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Performance:
    """The discrimination and calibration of one classifier's score.

    Sensitivity, specificity and accuracy are at a probability of 0.5. Calibration weighs the
    classes equally. `roc` is the sensitivity at each false-positive rate from 0 to 100%, and
    `reliability` pairs predicted with observed probabilities.
    """

    auroc: Estimate
    auroc_delong: Estimate
    auroc_hanley: Estimate
    p_against_headline: float
    auprc: float
    sensitivity_at: dict[int, float]
    sensitivity: Estimate
    specificity: Estimate
    accuracy: Estimate
    kappa: float
    f_measure: float
    mcc: float
    brier: float
    calibration_slope: float
    calibration_intercept: float
    calibration_error: float
    roc: tuple[float, ...]
    reliability: tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class CutOff:
    sensitivity: Estimate
    specificity: Estimate


@dataclass(frozen=True)
class Evaluation:
    """A model's performance on labelled exams.

    `eyes` counts the exams in each class. `cut_offs` gives, for each category such as borderline,
    the sensitivity and specificity if that category or worse is called glaucoma.
    `auroc_from_age_50` is the main classifier's AUROC in patients aged 50 or over.
    `correlation_with_md` relates that classifier's score to MD. These two figures are null without
    ages or MDs.
    """

    eyes: dict[str, int]
    patients: int
    unusable: int
    scores: dict[str, Performance]
    cut_offs: dict[str, CutOff]
    auroc_from_age_50: Estimate | None = None
    correlation_with_md: float | None = None


@dataclass(frozen=True)
class OrderAccuracy:
    """Three classifiers' balanced accuracy, when the features are Zernike orders 2 to `order`."""

    order: int
    slp: float
    mlp: float
    svm: float

    @property
    def best(self) -> float:
        """The best classifier's accuracy at this Zernike order. Training picks the order by it."""
        return max(self.mlp, self.svm)


@dataclass(frozen=True)
class TrainingRecord:
    """The results that were recorded when a model was trained.

    `evaluation` comes from nested cross-validation. `selected` lists the features that were chosen
    for each classifier. `figures` holds further tables of numbers, keyed by each table's title.
    """

    evaluation: Evaluation | None
    selected: dict[str, tuple[str, ...]] = field(default_factory=dict)
    by_order: tuple[OrderAccuracy, ...] = ()
    figures: dict[str, dict[str, float]] = field(default_factory=dict)
