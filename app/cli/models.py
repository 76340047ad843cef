"""`papilla train` and `papilla evaluate`. Both import the learning libraries only when run."""

import json
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TaskID

if TYPE_CHECKING:
    from app.analysis.bundle import Provenance

train = typer.Typer(help="Train a bundle from labelled data.", no_args_is_help=True)

Manifest = Annotated[
    Path, typer.Argument(exists=True, dir_okay=False, help="A CSV file of labelled maps.")
]
Out = Annotated[Path, typer.Option(file_okay=False, help="The bundle's folder and name.")]
Source = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="TOML: trained_on, credit, terms, limits."),
]
Seed = Annotated[int, typer.Option(min=0, max=2**31)]
Replace = Annotated[bool, typer.Option("--replace", help="Overwrite a bundle in OUT.")]


@train.command()
def zernike(
    manifest: Manifest,
    out: Out,
    stop_at_accuracy: Annotated[
        float | None,
        typer.Option(min=0.5, max=1, help="Stop the wrapper at this balanced accuracy."),
    ] = None,
    add_high_orders: Annotated[
        int, typer.Option(min=0, max=20, help="Add up to N higher moments by forward selection.")
    ] = 0,
    provenance: Source = None,
    seed: Seed = 0,
    replace: Replace = False,
) -> None:
    """Train the topography classifiers and quality checks, and evaluate them by nested folds."""
    from app.reports.evaluation import training_report
    from app.services import training
    from app.training.magnitude_route import RouteOptions

    with _progress() as progress:
        run = training.Run(manifest, out, replace, _provenance(provenance), seed, progress)
        bundle = training.train_zernike(run, RouteOptions(stop_at_accuracy, add_high_orders))
    typer.echo(training_report(bundle.metrics))
    typer.echo(f"Wrote {bundle.name} {bundle.version} to {out}", err=True)


@train.command()
def subtypes(
    manifest: Manifest,
    out: Out,
    features: Annotated[
        Literal["morphology", "zernike"], typer.Option(help="zernike: the magnitudes to order 12.")
    ] = "morphology",
    provenance: Source = None,
    seed: Seed = 0,
    replace: Replace = False,
) -> None:
    """Train a self-organising map of discs, and divide it into subtypes."""
    from app.reports.subtypes import subtypes_report
    from app.services import training

    with _progress() as progress:
        run = training.Run(manifest, out, replace, _provenance(provenance), seed, progress)
        bundle = training.train_subtypes(run, on_zernike=features == "zernike")
    typer.echo(subtypes_report(bundle))
    typer.echo(f"Wrote {bundle.name} {bundle.version} to {out}", err=True)


def evaluate(
    bundle: Annotated[str, typer.Argument(help="A shipped model's name, or a bundle's folder.")],
    table: Manifest,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Measure a bundle on labelled maps, leaving out the patients that it was trained on."""
    from app.reports.evaluation import evaluation_report, training_report
    from app.services import bundles, evaluation

    found = bundles.topography(bundle)
    outcome = evaluation.evaluate(found, table)
    if outcome.evaluation is None:
        note = (
            "The model was trained on all of these patients. This is its nested cross-validation."
        )
        figures, report = found.metrics.evaluation, training_report(found.metrics)
    else:
        note = f"Left out {outcome.maps_left_out} maps of patients that the model was trained on."
        figures, report = outcome.evaluation, evaluation_report(outcome.evaluation)
    typer.echo(json.dumps({"note": note, **asdict(figures)}) if as_json else f"{note}\n\n{report}")


def _provenance(path: Path | None) -> "Provenance | None":
    from pydantic import TypeAdapter

    from app.analysis.bundle import Provenance

    if path is None:
        return None
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return TypeAdapter(Provenance).validate_python(values, extra="forbid")
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--provenance") from None


@contextmanager
def _progress() -> Iterator[Callable[[str, int, int], None]]:
    """Bars on a terminal; elsewhere, a line for each tenth."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
    stages: dict[str, TaskID] = {}
    with Progress(*columns, console=console, disable=not console.is_terminal) as bars:

        def show(stage: str, done: int, total: int) -> None:
            if stage not in stages:
                stages[stage] = bars.add_task(stage, total=total)
            bars.update(stages[stage], completed=done)
            if not console.is_terminal and done * 10 // total != (done - 1) * 10 // total:
                typer.echo(f"{stage}: {done}/{total}", err=True)

        yield show
