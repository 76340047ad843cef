"""A model's measured performance as Markdown."""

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
            f"{counted(evaluation)} Brackets are 95% intervals that allow for a patient's two "
            "eyes; unless they are named, they are from a bootstrap over patients.",
            "### Discrimination",
            table(
                ("AUROC", "DeLong", "Hanley", "DeLong's p against the headline", "AUPRC"),
                lambda p: (p.auroc, p.auroc_delong, p.auroc_hanley, p.p_against_headline, p.auprc),
            ),
            *_of_the_headline(evaluation),
            "### Sensitivity at a specificity of",
            table([f"{each}%" for each in SPECIFICITIES], lambda p: [*p.sensitivity_at.values()]),
            "### At a probability of 0.5",
            table(
                ("Sensitivity", "Specificity", "Accuracy", "Kappa", "F-measure", "MCC"),
                lambda p: (p.sensitivity, p.specificity, p.accuracy, p.kappa, p.f_measure, p.mcc),
            ),
            "### Calibration, with the classes weighed equally",
            table(
                ("Brier score", "Slope", "Intercept", "Mean error by tenths"),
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
        parts += ["### Selected inputs", markdown_table(("Score", "Reads"), rows)]
    if record.by_order:
        parts += ["### Balanced accuracy by Zernike order", by_order_table(record)]
    parts += figure_tables(record)
    if isinstance(bundle.model, SubtypeModel):
        described = ((each.number, each.description) for each in bundle.model.subtypes)
        parts += [
            "### Descriptions",
            markdown_table(("Subtype", "Computed from its eyes"), described),
        ]
    return "\n\n".join(parts)


def figure_tables(record: TrainingRecord) -> Iterator[str]:
    """The record's figures as Markdown. Titles that match up to a colon are rows of one table."""
    for title, group in groupby(record.figures.items(), lambda item: item[0].split(":")[0]):
        rows = {name.removeprefix(title).lstrip(": "): figures for name, figures in group}
        named, header = [""] * any(rows), list(next(iter(rows.values())))
        cells = (
            [k] * bool(k) + [f"{v:.3f}" if v % 1 and v < 10 else f"{v:.0f}" for v in row.values()]
            for k, row in rows.items()
        )
        yield f"### {title}\n\n{markdown_table(named + header, cells)}"


def by_order_table(record: TrainingRecord) -> str:
    rows = ((o.order, *map(_shown, (o.slp, o.mlp, o.svm))) for o in record.by_order)
    return markdown_table(("Up to order", "SLP", "MLP", "SVM"), rows)


def _of_the_headline(evaluation: Evaluation) -> Iterator[str]:
    if evaluation.auroc_from_age_50:
        yield f"At ages of 50 and over, the headline's is {interval(evaluation.auroc_from_age_50)}."
    if evaluation.correlation_with_md is not None:
        yield f"The severity index correlates with MD at {evaluation.correlation_with_md:.2f}."
    if evaluation.cut_offs:
        yield markdown_table(
            ("Positive from", "Sensitivity", "Specificity"),
            (
                (f"`{name}`", interval(rates.sensitivity), interval(rates.specificity))
                for name, rates in evaluation.cut_offs.items()
            ),
        )


def _shown(value: object) -> str:
    return interval(value) if isinstance(value, Estimate) else f"{value:.3f}"
