"""Finding bundles: the shipped ones by name, others by folder."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import cast

from app.analysis.bundle import AnyBundle, Provenance, SubtypeBundle, TopographyBundle
from app.analysis.progression.subtypes import Subtype
from app.domain.errors import InvalidInput, NotFound
from app.domain.performance import Evaluation
from app.formats.bundles import ARRAYS, MANIFEST, read_bundle

_SHIPPED = {"topography": "disc-zernike", "subtypes": "disc-subtypes"}


@dataclass(frozen=True)
class ModelSummary:
    name: str
    version: str
    provenance: Provenance
    evaluation: Evaluation | None = None
    subtypes: tuple[Subtype, ...] | None = None


def summaries() -> list[ModelSummary]:
    scorer, mapper = topography(), subtypes()
    return [
        ModelSummary(scorer.name, scorer.version, scorer.provenance, scorer.metrics.evaluation),
        ModelSummary(mapper.name, mapper.version, mapper.provenance, None, mapper.model.subtypes),
    ]


def topography(name_or_folder: str | None = None) -> TopographyBundle:
    return cast(TopographyBundle, _find("topography", name_or_folder))


def subtypes(name_or_folder: str | None = None) -> SubtypeBundle:
    return cast(SubtypeBundle, _find("subtypes", name_or_folder))


def _find(kind: str, name_or_folder: str | None) -> AnyBundle:
    if name_or_folder is None:
        return _shipped(_SHIPPED[kind])
    if (Path(name_or_folder) / MANIFEST).is_file():
        bundle = _read(Path(name_or_folder))
    elif name_or_folder in _SHIPPED.values():
        bundle = _shipped(name_or_folder)
    else:
        raise NotFound(
            "no_such_model",
            f"{name_or_folder} is neither a folder with a {MANIFEST} nor {_SHIPPED[kind]}.",
        )
    if bundle.model.kind != kind:
        raise InvalidInput("wrong_model", f"{name_or_folder} is not a {kind} model.")
    return bundle


@cache
def _shipped(name: str) -> AnyBundle:
    return _read(files("models_store") / name)


def _read(folder: Traversable) -> AnyBundle:
    return read_bundle((folder / MANIFEST).read_bytes(), (folder / ARRAYS).read_bytes())
