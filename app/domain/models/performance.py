"""How well a model did. Glaucoma, or advanced glaucoma, is the positive class."""

from dataclasses import dataclass, field

SPECIFICITIES = (75, 80, 90, 95)


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval: from a bootstrap over patients, unless a method is named."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Performance:
    """A score's performance. Rates are at a probability of 0.5; calibration weighs classes equally.

    Perfect calibration has a slope of 1, an intercept of 0 and no error. `roc` is the sensitivity
    at each percent of false alarms, and `reliability` pairs stated with observed probabilities.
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
    """A model's performance on labelled exams. `eyes` counts the negative class, then the positive.

    `cut_offs` counts a category, or any worse one, as positive. The last two figures are the
    headline's, where the data have ages or mean deviations.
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
    """Balanced accuracies on the magnitudes of orders 2 to `order`."""

    order: int
    slp: float
    mlp: float
    svm: float

    @property
    def best(self) -> float:
        """The better of the MLP and SVM. As in the paper, the single layer is only reported."""
        return max(self.mlp, self.svm)


@dataclass(frozen=True)
class TrainingRecord:
    """What training measured. `evaluation` is from nested cross-validation.

    `selected` names each final classifier's inputs. `figures` holds the recipe's tables, by title.
    """

    evaluation: Evaluation | None
    selected: dict[str, tuple[str, ...]] = field(default_factory=dict)
    by_order: tuple[OrderAccuracy, ...] = ()
    figures: dict[str, dict[str, float]] = field(default_factory=dict)
