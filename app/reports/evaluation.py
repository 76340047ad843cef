"""A model's measured performance as Markdown."""

from collections.abc import Iterable, Sequence

from app.domain.performance import Estimate, Evaluation, Performance, TrainingRecord

_TITLES = {
    "headline": "Headline",
    "bayesian_network": "Bayesian network",
    "svm": "SVM",
    "mlp": "MLP",
}

# Abidi et al., tables 2 and 1: AUROC, sensitivity, specificity and accuracy on their images.
_PAPER = {
    "bayesian_network": ("0.913", "0.86", "0.80", "0.838"),
    "svm": ("0.853", "0.85", "0.71", "0.803"),
    "mlp": ("0.804", "0.86", "0.61", "0.728"),
}
_PAPER_ORDERING = {
    "Original": ("", "0.80", "0.73", "0.772"),
    "Chi-squared": ("", "0.80", "0.82", "0.809"),
}
_RATES = ("AUROC", "Sensitivity", "Specificity", "Accuracy")


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def interval(estimate: Estimate) -> str:
    return f"{estimate.value:.3f} ({estimate.low:.3f}-{estimate.high:.3f})"


def evaluation_report(evaluation: Evaluation) -> str:
    discrimination: list[Sequence[str]] = []
    for name, performance in evaluation.scores.items():
        discrimination.append((_TITLES.get(name, name), *_rates(performance)))
        if name in _PAPER:
            discrimination.append(("- in the paper, on its data", *_PAPER[name]))
    return "\n\n".join(
        [
            f"{evaluation.healthy} healthy and {evaluation.glaucoma} glaucoma maps of "
            f"{evaluation.patients} patients; {evaluation.unusable} more were unusable. Brackets "
            "are 95% intervals from a bootstrap over patients.",
            "### Discrimination, at a probability of 0.5",
            markdown_table(("Score", *_RATES), discrimination),
            "### Categories",
            markdown_table(
                ("Positive from", "Sensitivity", "Specificity"),
                (
                    (f"`{name}`", interval(rates.sensitivity), interval(rates.specificity))
                    for name, rates in evaluation.cut_offs.items()
                ),
            ),
            "### Calibration, with the classes weighed equally",
            markdown_table(
                ("Score", "Brier score", "Slope", "Intercept", "Mean error by tenths"),
                (_calibration(name, p) for name, p in evaluation.scores.items()),
            ),
        ]
    )


def training_report(record: TrainingRecord) -> str:
    networks = (record.unordered_network, record.evaluation.scores["bayesian_network"])
    ordering: list[Sequence[str]] = []
    for (name, published), ours in zip(_PAPER_ORDERING.items(), networks, strict=True):
        ordering += [(name, *_rates(ours)), ("- in the paper, on its data", *published)]
    return "\n\n".join(
        [
            evaluation_report(record.evaluation),
            "### The order of features in K2",
            markdown_table(("Order", *_RATES), ordering),
            "### Balanced accuracy by Zernike order",
            "These are the wrapper's own folds, which chose the order, so the peak is optimistic. "
            f"It chose order {record.order}. The SVM and MLP read {', '.join(record.moments)}. "
            "The paper's peaks are 0.713 (SLP) and 0.740 (MLP) at order 9, and 0.870 (SVM) at 12.",
            markdown_table(
                ("Up to order", "SLP", "MLP", "SVM"),
                (
                    (o.order, f"{o.slp:.3f}", f"{o.mlp:.3f}", f"{o.svm:.3f}")
                    for o in record.by_order
                ),
            ),
        ]
    )


def _rates(p: Performance) -> list[str]:
    return [interval(rate) for rate in (p.auroc, p.sensitivity, p.specificity, p.accuracy)]


def _calibration(name: str, p: Performance) -> Sequence[str]:
    return (
        _TITLES.get(name, name),
        f"{p.brier:.3f}",
        f"{p.calibration_slope:.2f}",
        f"{p.calibration_intercept:+.2f}",
        f"{p.calibration_error:.3f}",
    )
