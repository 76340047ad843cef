"""A model's measured performance, written as Markdown tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from app.analysis.bundle import AnyBundle
from app.analysis.topography.subtypes import SubtypeModel
from app.domain.models.performance import (
    SPECIFICITIES,
    Estimate,
    Evaluation,
    Performance,
    TrainingRecord,
)

# Bundles store their tables under short titles. A caption is found by the start of its title.
_CAPTIONS = {
    "AUROC": "Each classifier's AUROC on each set of inputs. `CFS` is correlation-based feature "
    "selection, and `top N` is the N inputs that correlate best with the label.",
    "BIC short": "The Bayesian information criterion (BIC) for each number of clusters, K, as a "
    "difference from the best BIC. The K with the best BIC was chosen.",
    "Healthy eyes by age": "False alarms in healthy eyes. `flagged` is the share of eyes rated "
    "borderline or worse. The table also gives the share rated outside normal limits.",
    "Log rim area": "Regression coefficients for healthy eyes. Region `g` is the whole disc.",
    "Noise of each": "The test-retest SD of each measure's global value, in the measure's unit. "
    "A row with 0 eyes had no training data, so its SD is assumed.",
    "People with both": "The AUROC (95% interval) for diagnosing a person from both optic discs.",
    "Quantisation error": "Several self-organising maps were trained. A map's error is the mean "
    "distance from a disc to the nearest map node. The map with the smallest error was kept.",
    "Test of loss": "The share of visual field series flagged as worsening (p <= 0.05). Flags on "
    "series with shuffled or reversed visits count as false alarms.",
    "The eye rule": "Results per eye, not per visit. An eye counts as progressing if the model "
    "flags at least half of the eye's follow-up visits, or two consecutive visits.",
    "Used": "The size of the training data, and the participants' ages in years.",
}


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def interval(estimate: Estimate) -> str:
    return f"{estimate.value:.3f} ({estimate.low:.3f}-{estimate.high:.3f})"


def counted(evaluation: Evaluation) -> str:
    eyes = " and ".join(f"{count} {name}" for name, count in evaluation.eyes.items())
    return (
        f"{eyes} exams of {evaluation.patients} patients were used; {evaluation.unusable} more "
        "were unusable or lacked an input."
    )


def evaluation_report(evaluation: Evaluation) -> str:
    def table(header: Sequence[str], cells: Callable[[Performance], Sequence[object]]) -> str:
        rows = ((name, *map(_shown, cells(p))) for name, p in evaluation.scores.items())
        return markdown_table(("Score", *header), rows)

    return "\n\n".join(
        [
            f"{counted(evaluation)} The row named `headline` is the score that Papilla reports. "
            "The other rows are for comparison. Brackets hold 95% intervals, from a bootstrap over "
            "patients unless the column's title names another method.",
            "### Discrimination",
            table(
                ("AUROC", "By DeLong", "By Hanley", "DeLong's p against `headline`", "AUPRC"),
                lambda p: (p.auroc, p.auroc_delong, p.auroc_hanley, p.p_against_headline, p.auprc),
            ),
            *_headline_figures(evaluation),
            "### Sensitivity at fixed specificities",
            table([f"{each}%" for each in SPECIFICITIES], lambda p: [*p.sensitivity_at.values()]),
            "### At a probability of 0.5",
            table(
                ("Sensitivity", "Specificity", "Accuracy", "Kappa", "F-measure", "MCC"),
                lambda p: (p.sensitivity, p.specificity, p.accuracy, p.kappa, p.f_measure, p.mcc),
            ),
            "### Calibration, with the classes weighed equally",
            table(
                ("Brier score", "Slope", "Intercept", "Mean calibration error"),
                lambda p: (
                    p.brier,
                    p.calibration_slope,
                    p.calibration_intercept,
                    p.calibration_error,
                ),
            ),
        ]
    )


def training_report(bundle: AnyBundle) -> str:
    record = bundle.metrics
    parts = [evaluation_report(record.evaluation)] if record.evaluation else []
    if record.selected:
        rows = ((name, ", ".join(inputs)) for name, inputs in record.selected.items())
        parts += ["### Selected inputs", markdown_table(("Score", "Inputs"), rows)]
    if record.by_order:
        caption = (
            "The highest accuracy is optimistic, because the same data chose the Zernike order."
        )
        parts += ["### Balanced accuracy by Zernike order", caption, by_order_table(record)]
    parts += figure_tables(record)
    if isinstance(bundle.model, SubtypeModel):
        described = ((each.number, each.description) for each in bundle.model.subtypes)
        parts += ["### Subtypes", markdown_table(("Subtype", "Description"), described)]
    return "\n\n".join(parts)


def figure_tables(record: TrainingRecord) -> Iterator[str]:
    """Formats the statistics that were recorded during training as Markdown tables.

    Statistics titled "X: a" and "X: b" become rows "a" and "b" of one table, titled "X".
    """
    for title, group in groupby(record.figures.items(), lambda item: item[0].split(":")[0]):
        rows = {name.removeprefix(title).lstrip(": "): figures for name, figures in group}
        header = ["", *next(iter(rows.values()))]
        cells = [[name, *map(_rounded, row.values())] for name, row in rows.items()]
        if not any(rows):
            header, cells = header[1:], [row[1:] for row in cells]
        captions = (text for start, text in _CAPTIONS.items() if title.startswith(start))
        yield "\n\n".join([f"### {title}", *captions, markdown_table(header, cells)])


def by_order_table(record: TrainingRecord) -> str:
    rows = ((o.order, *map(_shown, (o.slp, o.mlp, o.svm))) for o in record.by_order)
    return markdown_table(("Up to order", "SLP", "MLP", "SVM"), rows)


def _headline_figures(evaluation: Evaluation) -> Iterator[str]:
    if evaluation.auroc_from_age_50:
        yield f"In patients aged 50 or over, the AUROC is {interval(evaluation.auroc_from_age_50)}."
    if evaluation.correlation_with_md is not None:
        yield f"The model's score correlates with MD (r = {evaluation.correlation_with_md:.2f})."
    if evaluation.cut_offs:
        yield markdown_table(
            ("Mildest result counted as glaucoma", "Sensitivity", "Specificity"),
            (
                (f"`{name}`", interval(rates.sensitivity), interval(rates.specificity))
                for name, rates in evaluation.cut_offs.items()
            ),
        )


def _rounded(value: float) -> str:
    return f"{value:.3f}" if value % 1 and value < 10 else f"{value:.0f}"


def _shown(value: object) -> str:
    return interval(value) if isinstance(value, Estimate) else f"{value:.3f}"
