"""Training a bundle from a manifest. Importing this loads the learning libraries."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from app.analysis.bundle import Bundle, Model, Provenance, Record, SubtypeBundle, TopographyBundle
from app.analysis.topography.frame import FRAME
from app.analysis.topography.morphology import NAMES
from app.analysis.topography.zernike import magnitude_names
from app.domain.errors import Conflict
from app.domain.height_map import LabelledScan
from app.formats.bundles import MANIFEST, write_bundle
from app.formats.manifest import read_manifest
from app.reports.card import subtypes_card, topography_card
from app.services.local_scans import labelled_scans
from app.training import subtypes_recipe, zernike_recipe
from app.training.cohort import Cohort, measure_cohort
from app.training.magnitude_route import RouteOptions

_PAPERS_ORDER = 12


@dataclass(frozen=True)
class Run:
    """`progress` takes a stage, its finished steps and its total."""

    manifest: Path
    folder: Path
    overwrite: bool
    provenance: Provenance | None
    seed: int
    progress: Callable[[str, int, int], None]


def train_zernike(run: Run, options: RouteOptions) -> TopographyBundle:
    cohort = _measure(run)
    progress = partial(run.progress, "Fitting and evaluating")
    model, record = zernike_recipe.train(cohort, options, run.seed, progress)
    return _save(run, cohort, model, record, topography_card)


def train_subtypes(run: Run, *, on_zernike: bool) -> SubtypeBundle:
    cohort = _measure(run)
    names = magnitude_names(_PAPERS_ORDER) if on_zernike else NAMES
    progress = partial(run.progress, "Training maps")
    model, record = subtypes_recipe.train(cohort.data, names, run.seed, progress)
    return _save(run, cohort, model, record, subtypes_card)


def _measure(run: Run) -> Cohort:
    # Fail now, not after the training, if the bundle cannot be saved.
    if (run.folder / MANIFEST).exists() and not run.overwrite:
        raise Conflict("bundle_exists", f"{run.folder} already holds a bundle. Pass --replace.")
    run.folder.mkdir(parents=True, exist_ok=True)
    entries = read_manifest(run.manifest)

    def counted() -> Iterator[LabelledScan]:
        for done, scan in enumerate(labelled_scans(entries), 1):
            yield scan
            run.progress("Measuring maps", done, len(entries))

    return measure_cohort(counted(), run.seed)


def _save(
    run: Run,
    cohort: Cohort,
    model: Model,
    record: Record,
    card: Callable[[Bundle[Model, Record]], str],
) -> Bundle[Model, Record]:
    maps = cohort.fingerprints
    provenance = run.provenance or Provenance(f"{len(maps)} labelled maps of an unstated source.")
    name = run.folder.resolve().name
    bundle, files = write_bundle(Bundle(name, "", FRAME, run.seed, provenance, record, maps, model))
    for file, data in {**files, "CARD.md": card(bundle).encode()}.items():
        (run.folder / file).write_bytes(data)
    return bundle
