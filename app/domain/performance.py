"""How well a model did. Glaucoma is the positive class."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval, from a bootstrap over patients."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Performance:
    """Rates are at a probability of 0.5. Calibration weighs the two classes equally.

    Perfect calibration has a slope of 1, an intercept of 0 and no error.
    """

    auroc: Estimate
    sensitivity: Estimate
    specificity: Estimate
    accuracy: Estimate
    brier: float
    calibration_slope: float
    calibration_intercept: float
    calibration_error: float


@dataclass(frozen=True)
class CutOff:
    sensitivity: Estimate
    specificity: Estimate


@dataclass(frozen=True)
class Evaluation:
    """`cut_offs` counts a category, or any worse one, as positive."""

    healthy: int
    glaucoma: int
    patients: int
    unusable: int
    scores: dict[str, Performance]
    cut_offs: dict[str, CutOff]


@dataclass(frozen=True)
class OrderAccuracy:
    """Balanced accuracies on the magnitudes of orders 2 to `order`."""

    order: int
    slp: float
    mlp: float
    svm: float

    @property
    def best(self) -> float:
        """As in the paper, the single layer is reported but has no vote."""
        return max(self.mlp, self.svm)


@dataclass(frozen=True)
class TrainingRecord:
    """`evaluation` and `unordered_network` are nested; the rest describes the final fit."""

    evaluation: Evaluation
    unordered_network: Performance
    by_order: tuple[OrderAccuracy, ...]
    order: int
    moments: tuple[str, ...]
    options: dict[str, float | None]


@dataclass(frozen=True)
class SubtypeRecord:
    """The quantisation error of each map, and by how much each K's BIC falls short of the best."""

    eyes: int
    patients: int
    quantisation_errors: tuple[float, ...]
    bic_shortfall: dict[int, float]
