"""Training a bundle from a manifest. Importing this loads scikit-learn and pgmpy."""

from collections.abc import Callable, Iterator
from pathlib import Path

from app.analysis.bundle import Bundle, Provenance
from app.analysis.topography.frame import FRAME
from app.domain.errors import Conflict
from app.domain.height_map import LabelledScan
from app.formats.bundles import MANIFEST, write_bundle
from app.formats.manifest import read_manifest
from app.reports.card import model_card
from app.services.local_scans import labelled_scans
from app.training import zernike_recipe
from app.training.cohort import measure_cohort
from app.training.magnitude_route import RouteOptions

Progress = Callable[[str, int, int], None]
"""Takes a stage, its finished steps and its total."""


def train_zernike(
    manifest: Path,
    options: RouteOptions,
    *,
    name: str,
    provenance: Provenance | None,
    seed: int,
    progress: Progress,
) -> Bundle:
    entries = read_manifest(manifest)

    def counted() -> Iterator[LabelledScan]:
        for done, scan in enumerate(labelled_scans(entries), 1):
            yield scan
            progress("Measuring maps", done, len(entries))

    cohort = measure_cohort(counted(), seed)
    model, record = zernike_recipe.train(
        cohort, options, seed, lambda done, total: progress("Fitting and evaluating", done, total)
    )
    provenance = provenance or Provenance(f"{len(entries)} labelled maps of an unstated source.")
    return Bundle(name, "", FRAME, seed, provenance, record, cohort.fingerprints, model)


def prepare_folder(folder: Path, overwrite: bool) -> None:
    """Fail now, not after the training, if the bundle cannot be saved."""
    if (folder / MANIFEST).exists() and not overwrite:
        raise Conflict("bundle_exists", f"{folder} already holds a bundle. Pass --replace.")
    folder.mkdir(parents=True, exist_ok=True)


def save(bundle: Bundle, folder: Path) -> Bundle:
    bundle, contents = write_bundle(bundle)
    for name, data in {**contents, "CARD.md": model_card(bundle).encode()}.items():
        (folder / name).write_bytes(data)
    return bundle
