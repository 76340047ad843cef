"""The fitted parts of progression, trained without each third of the public patients."""

import tempfile
import zlib
from functools import cache
from pathlib import Path

from joblib import Parallel, delayed

from app.domain.models.recipe_names import Recipe
from app.domain.models.recipes import Options
from app.services.models import bundles, training
from app.services.offline import series
from benchmarks import public_series
from benchmarks.series import history, reading_at

FOLDS = 3


def fold_of(eye):
    return zlib.crc32(eye.row["patient_id"].encode()) % FOLDS


def _folder(fold):
    """They take minutes to train, so they are kept for as long as the shipped one stands."""
    return Path(tempfile.gettempdir(), f"papilla-{bundles.shipped('field-series').version}-{fold}")


def _train(data, fold):
    sources = public_series.real_eyes(data)
    others = {name: [e for e in eyes if fold_of(e) != fold] for name, eyes in sources.items()}
    with tempfile.TemporaryDirectory() as folder:
        public_series.write(others, Path(folder))
        cases = series.read_repeats(Path(folder), None)
    for recipe in (Recipe.NOISE, Recipe.SERIES):
        training.prepare_folder(_folder(fold) / recipe, overwrite=True)
        fitted = training.train(recipe, recipe, Options(), cases, None, lambda *_: None)
        training.save(_folder(fold) / recipe, *fitted)


def prepare(data):
    lacking = (fold for fold in range(FOLDS) if not (_folder(fold) / "series/CARD.md").exists())
    Parallel(n_jobs=FOLDS)(delayed(_train)(data, fold) for fold in lacking)


@cache
def _without(fold):
    return {name: bundles.find(str(_folder(fold) / name)) for name in ("noise", "series")}


def new_to(eye):
    """The bundles that have not seen this eye's patient, as `history` takes them."""
    return _without(fold_of(eye)) if eye else {}


def readings_of(eye):
    return [reading_at(years, **fields) for years, fields in eye.measurements()]


def analysed(eye):
    return history([], readings=readings_of(eye), **new_to(eye))
