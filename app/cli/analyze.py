"""The `papilla analyze` command, which scores disc scans without a server."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.domain.errors import PapillaError

if TYPE_CHECKING:
    from app.domain.exam import Exam

Text = str | None


def analyze(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Disc height maps, DICOM or .vol files.")
    ] = None,
    eye: Annotated[Text, typer.Option(help="The scanned eye: OD (right) or OS (left).")] = None,
    pixel_um: Annotated[Text, typer.Option(help="Pixel size in micrometres.")] = None,
    unit: Annotated[Text, typer.Option(help="The unit of the heights: um or mm.")] = None,
    positive: Annotated[
        Text, typer.Option(help="Use 'anterior' for a map of heights, 'posterior' for depths.")
    ] = None,
    pixel_x_um: Annotated[Text, typer.Option(help="Pixel width in micrometres.")] = None,
    pixel_y_um: Annotated[Text, typer.Option(help="Pixel height in micrometres.")] = None,
    um_per_count: Annotated[
        Text, typer.Option(help="The height in micrometres of 1 in the file. Replaces --unit.")
    ] = None,
    no_data: Annotated[Text, typer.Option(help="The value that marks a missing pixel.")] = None,
    topography_sd_um: Annotated[
        Text, typer.Option(help="The heights' standard deviation, as the device reports it.")
    ] = None,
    eye_confirmed: Annotated[
        bool,
        typer.Option(
            "--eye-confirmed", help="Trust --eye even if the scan looks like the other eye."
        ),
    ] = False,
    shape: Annotated[Text, typer.Option(help="A raw file's rows x columns, e.g. 384x384.")] = None,
    dtype: Annotated[Text, typer.Option(help="A raw file's NumPy type, e.g. int16.")] = None,
    manifest: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A CSV of scan files with their options."),
    ] = None,
    model: Annotated[
        Text, typer.Option(help="A trained model's folder. Default: the shipped model.")
    ] = None,
    subtypes: Annotated[
        Text,
        typer.Option(help="The folder of a model that groups discs by shape. Default: built in."),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON result per line.")
    ] = False,
) -> None:
    """Score optic disc scans without a server. Exits with 1 if any file could not be read."""
    from app.domain.results import NOTICE
    from app.formats.tables.manifest import read_manifest
    from app.services.models import bundles
    from app.services.offline.files import analyse_file

    options = {
        "eye": eye, "pixel_um": pixel_um, "unit": unit, "positive": positive,
        "pixel_x_um": pixel_x_um, "pixel_y_um": pixel_y_um, "um_per_count": um_per_count,
        "no_data": no_data, "topography_sd_um": topography_sd_um, "shape": shape, "dtype": dtype,
        "eye_confirmed": eye_confirmed or None,
    }  # fmt: skip
    work: list[tuple[str, Path, Mapping[str, object]]]
    if manifest and not files and not any(options.values()):
        work = [(f"Row {e.row} ({e.path})", e.path, e.values) for e in read_manifest(manifest)]
    elif files and not manifest:
        work = [(str(path), path, options) for path in files]
    else:
        raise typer.BadParameter(
            "Give scan files or --manifest. With --manifest, omit scan options."
        )
    bundle = bundles.topography(model)
    subtype_map, refused = bundles.subtypes(subtypes), 0
    for name, path, values in work:
        try:
            exam = analyse_file(path, values, [bundle, subtype_map])
        except PapillaError as error:
            refused += 1
            typer.echo(f"Error: {name}: {error}", err=True)
        else:
            typer.echo(exam.model_dump_json() if as_json else _in_words(path, exam))
    if not as_json and refused < len(work):
        typer.echo(
            "\nProbabilities assume a 50% chance of glaucoma before the test. "
            f"The model {bundle.name} is not validated on your device. "
            f"It was trained on: {bundle.provenance.trained_on}\n{NOTICE}"
        )
    raise typer.Exit(1 if refused else 0)


def _in_words(path: Path, exam: "Exam") -> str:
    assert exam.assessment
    assert exam.quality
    line = f"{path} ({exam.eye}): {exam.assessment.category.replace('_', ' ')}"
    if exam.assessment.probability is not None:
        line += f", probability {exam.assessment.probability:.3f}, subtype {exam.subtype}"
    findings = (f"\n  {f.code} ({f.action}): {f.detail}" for f in exam.quality.findings)
    return f"{line}; quality {exam.quality.verdict}{''.join(findings)}"
