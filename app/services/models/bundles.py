"""Loading trained models. Built-in models are loaded by name, and other models from a folder."""

from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import cast

from app.analysis.bundle import AnyBundle, Bundle
from app.analysis.fields.norms import FieldNorms
from app.analysis.topography.scoring import TopographyModel
from app.analysis.topography.subtypes import SubtypeModel
from app.domain.errors import InvalidInput, NotFound
from app.formats.bundles import ARRAYS, MANIFEST, BundleFiles, read_bundle

SHIPPED = {
    "disc-zernike": "topography",
    "disc-subtypes": "subtypes",
    "disc-rim": "rim",
    "hrt-parameters": "diagnosis",
    "oct-rnfl-mrw-bmo": "diagnosis",
    "oct-rnfl-mrw": "diagnosis",
    "oct-mrw": "diagnosis",
    "oct-rnfl": "diagnosis",
    "oct-severity": "severity",
    "field-norms": "field_norms",
    "progression-forest": "progression",
    "visit-noise": "noise",
    "field-series": "series",
}
"""Papilla's built-in models, each with its kind. Models of one kind are listed best first."""


def topography(name_or_folder: str | None = None) -> Bundle[TopographyModel]:
    return cast(Bundle[TopographyModel], find(name_or_folder or "disc-zernike", "topography"))


def subtypes(name_or_folder: str | None = None) -> Bundle[SubtypeModel]:
    return cast(Bundle[SubtypeModel], find(name_or_folder or "disc-subtypes", "subtypes"))


def field_norms() -> Bundle[FieldNorms]:
    return cast(Bundle[FieldNorms], shipped("field-norms"))


def find(name_or_folder: str, kind: str | None = None) -> AnyBundle:
    """Loads a model by its shipped name or, if no shipped model has that name, from a folder."""
    if name_or_folder in SHIPPED:
        bundle = shipped(name_or_folder)
    elif (Path(name_or_folder) / MANIFEST).is_file():
        bundle = read_bundle(_files(Path(name_or_folder)))
    else:
        raise NotFound(
            "no_such_model",
            f"There is no model {name_or_folder}. Give a folder that holds a {MANIFEST}, or one of "
            f"{', '.join(SHIPPED)}.",
        )
    if kind not in (None, bundle.model.kind):
        raise InvalidInput("wrong_model", f"{name_or_folder} is not a {kind} model.")
    return bundle


@cache
def shipped(name: str) -> AnyBundle:
    return read_bundle(shipped_files(name))


def shipped_of_kind(kind: str) -> list[AnyBundle]:
    return [shipped(name) for name, each in SHIPPED.items() if each == kind]


def shipped_files(name: str) -> BundleFiles:
    return _files(files("models_store") / name)


def _files(folder: Traversable) -> BundleFiles:
    return BundleFiles((folder / MANIFEST).read_bytes(), (folder / ARRAYS).read_bytes())
