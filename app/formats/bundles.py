"""A bundle as two files: JSON, and the arrays that it refers to. Reading one runs no code."""

import hashlib
import io
import json
import zipfile
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from app.analysis.bundle import AnyBundle, Bundle, Model, Record
from app.analysis.topography.frame import FRAME
from app.domain.arrays import Floats
from app.domain.errors import InvalidInput

FORMAT = 1
MANIFEST, ARRAYS = "manifest.json", "arrays.npz"
_MAX_ARRAY_BYTES = 256 * 2**20


class _Checked(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    bundle: AnyBundle


def write_bundle(bundle: Bundle[Model, Record]) -> tuple[Bundle[Model, Record], dict[str, bytes]]:
    """The bundle with its version set, and its files by name."""
    arrays: dict[str, Any] = {}

    def set_aside(array: Floats) -> dict[str, str]:
        arrays[key := f"a{len(arrays)}"] = array
        return {"$array": key}

    document = json.loads(json.dumps(asdict(bundle), default=set_aside))
    packed = io.BytesIO()
    np.savez_compressed(packed, allow_pickle=False, **arrays)
    checksums = _checksums(document["model"], packed.getvalue())
    document["version"] = _sha256("".join(checksums.values()).encode())[:12]
    manifest = json.dumps({"format": FORMAT, "checksums": checksums, **document}, allow_nan=False)
    files = {MANIFEST: manifest.encode() + b"\n", ARRAYS: packed.getvalue()}
    return replace(bundle, version=document["version"]), files


def read_bundle(manifest: bytes, packed: bytes) -> AnyBundle:
    try:
        header = json.loads(manifest)
        _check_header(header, packed)
        with np.load(io.BytesIO(packed), allow_pickle=False) as arrays:

            def take_back(node: dict[str, Any]) -> object:
                return arrays[node["$array"]].astype(float) if "$array" in node else node

            return _Checked(bundle=json.loads(manifest, object_hook=take_back)).bundle
    except (ValueError, KeyError, TypeError, RecursionError, zipfile.BadZipFile) as error:
        raise _invalid("The bundle's files are not a model that Papilla wrote.") from error


def _check_header(header: dict[str, Any], packed: bytes) -> None:
    if header["format"] != FORMAT:
        raise _invalid(f"The bundle is in a newer format than {FORMAT}. Upgrade Papilla.")
    if header["checksums"] != _checksums(header["model"], packed):
        raise _invalid("The bundle does not match its checksums: it is damaged or was edited.")
    if header["frame"] != FRAME:
        raise _invalid(f"The bundle was trained in another frame than {FRAME}. Train it again.")
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_ARRAY_BYTES:
            raise _invalid("The bundle's arrays expand to over 256 MB.")


def _checksums(model: object, packed: bytes) -> dict[str, str]:
    return {"model": _sha256(json.dumps(model).encode()), ARRAYS: _sha256(packed)}


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _invalid(detail: str) -> InvalidInput:
    return InvalidInput("invalid_bundle", detail)
