"""Finding bundles: the shipped ones by name, others by folder."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

from app.analysis.bundle import Bundle, Provenance
from app.domain.errors import NotFound
from app.domain.performance import Evaluation
from app.formats.bundles import ARRAYS, MANIFEST, read_bundle

TOPOGRAPHY = "disc-zernike"


@dataclass(frozen=True)
class ModelSummary:
    name: str
    version: str
    provenance: Provenance
    evaluation: Evaluation


def summaries() -> list[ModelSummary]:
    return [
        ModelSummary(b.name, b.version, b.provenance, b.metrics.evaluation)
        for b in map(shipped, shipped_names())
    ]


def shipped_names() -> list[str]:
    return sorted(f.name for f in files("models_store").iterdir() if (f / MANIFEST).is_file())


@cache
def shipped(name: str) -> Bundle:
    return _read(files("models_store") / name)


def find(name_or_folder: str) -> Bundle:
    if (Path(name_or_folder) / MANIFEST).is_file():
        return _read(Path(name_or_folder))
    if name_or_folder in shipped_names():
        return shipped(name_or_folder)
    raise NotFound(
        "no_such_model",
        f"{name_or_folder} is neither a folder with a {MANIFEST} nor a shipped model "
        f"({', '.join(shipped_names())}).",
    )


def _read(folder: Traversable) -> Bundle:
    return read_bundle((folder / MANIFEST).read_bytes(), (folder / ARRAYS).read_bytes())
