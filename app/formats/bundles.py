"""Reads and writes a trained model as JSON plus NumPy arrays. Reading one runs no code."""

import hashlib
import io
import json
import zipfile
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any, Generic, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict

from app.analysis.bundle import AnyBundle, AnyModel, Bundle, Model
from app.analysis.fields.norms import FieldNorms, psd_per_weighted_sd
from app.analysis.topography.frame import FRAME
from app.domain.arrays import Floats
from app.domain.errors import InvalidInput
from app.domain.inputs.measurements import PSD

FORMAT = 1
MANIFEST, ARRAYS, CARD = "manifest.json", "arrays.npz", "CARD.md"
_MAX_BYTES = 64 * 2**20
_DAMAGED = ValueError, KeyError, TypeError, RecursionError, RuntimeError, zipfile.BadZipFile


@dataclass(frozen=True)
class BundleFiles:
    manifest: bytes
    arrays: bytes

    def zipped(self, card: str) -> bytes:
        with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in {MANIFEST: self.manifest, ARRAYS: self.arrays, CARD: card}.items():
                archive.writestr(name, data)  # type: ignore[arg-type]
        return packed.getvalue()

    @classmethod
    def unzipped(cls, data: bytes) -> "BundleFiles":
        """Reads a model's files from a zip, whether they lie at its top level or in a folder."""
        try:
            with _open_zip(data) as archive:
                paths = {path.rpartition("/")[2]: path for path in archive.namelist()}
                return cls(archive.read(paths[MANIFEST]), archive.read(paths[ARRAYS]))
        except _DAMAGED:
            raise _invalid(f"Send the model as a zip file with {MANIFEST} and {ARRAYS}.") from None


class _Checked(BaseModel, Generic[Model]):
    model_config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False, defer_build=True)
    bundle: Bundle[Model]


def write_bundle(bundle: Bundle[Model]) -> tuple[Bundle[Model], BundleFiles]:
    """Serialises a model. Returns a copy stamped with its version, and the files to save."""
    arrays: dict[str, Any] = {}

    def array_to_reference(value: Floats | BaseModel) -> dict[str, Any]:
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json")
        arrays[key := f"a{len(arrays)}"] = value
        return {"$array": key}

    document = json.loads(json.dumps(asdict(_as_stored(bundle)), default=array_to_reference))
    packed = io.BytesIO()
    np.savez_compressed(packed, allow_pickle=False, **arrays)
    checksums = _checksums(document["model"], packed.getvalue())
    document["version"] = _version(checksums)
    manifest = json.dumps({"format": FORMAT, "checksums": checksums, **document}, allow_nan=False)
    files = BundleFiles(manifest.encode() + b"\n", packed.getvalue())
    return replace(bundle, version=document["version"]), files


def read_bundle(files: BundleFiles) -> AnyBundle:
    try:
        header = json.loads(files.manifest)
        _check_header(header, files.arrays)
        with _open_zip(files.arrays), np.load(io.BytesIO(files.arrays), allow_pickle=False) as npz:
            unused = set(npz.files)

            def reference_to_array(node: dict[str, Any]) -> object:
                if "$array" not in node:
                    return node
                # Each is taken once, so a small file cannot ask for one array many times over.
                unused.remove(node["$array"])
                return np.asarray_chkfinite(npz[node["$array"]].astype(float, casting="equiv"))

            document = json.loads(files.manifest, object_hook=reference_to_array)
        return _as_used(_checker(header["model"]["kind"])(bundle=document).bundle)
    except (*_DAMAGED, MemoryError, EOFError, OSError) as error:
        raise _invalid(
            "These files are not a model that Papilla wrote. Export it again."
        ) from error


def _as_stored(bundle: Bundle[Any]) -> Bundle[Any]:
    """Converts field norms' PSD limits to the variance-weighted SDs that files store."""
    if not isinstance(norms := bundle.model, FieldNorms):
        return bundle
    limits_db = norms.limits[PSD] / psd_per_weighted_sd(norms.sd_db)
    return replace(bundle, model=replace(norms, limits=norms.limits | {PSD: limits_db}))


def _as_used(bundle: AnyBundle) -> AnyBundle:
    if not isinstance(norms := bundle.model, FieldNorms):
        return bundle
    limits_db = norms.limits[PSD] * psd_per_weighted_sd(norms.sd_db)
    return replace(bundle, model=replace(norms, limits=norms.limits | {PSD: limits_db}))


@cache
def _checker(kind: str) -> type[_Checked[AnyModel]]:
    kinds = {k: m for m in get_args(AnyModel) for k in get_args(m.__annotations__["kind"])}
    return _Checked[kinds[kind]]  # type: ignore[valid-type]


def _check_header(header: dict[str, Any], packed: bytes) -> None:
    if header["format"] != FORMAT:
        raise _invalid("The model's files are in a newer format. Upgrade Papilla to read them.")
    checksums = _checksums(header["model"], packed)
    if (header["checksums"], header["version"]) != (checksums, _version(checksums)):
        raise _invalid("The model's files do not match their checksums. Export the model again.")
    if header["frame"] != FRAME:
        raise _invalid(
            "The model was trained on disc maps in another coordinate system. Train it again "
            "with this version of Papilla."
        )


def _open_zip(data: bytes) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(data))
    if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
        raise _invalid("The model's zip file unpacks to more than the limit of 64 MB.")
    return archive


def _checksums(model: object, packed: bytes) -> dict[str, str]:
    return {"model": _sha256(json.dumps(model).encode()), ARRAYS: _sha256(packed)}


def _version(checksums: dict[str, str]) -> str:
    return _sha256("".join(checksums.values()).encode())[:12]


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _invalid(detail: str) -> InvalidInput:
    return InvalidInput("invalid_bundle", detail)
