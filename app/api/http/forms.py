"""The multipart form of an upload.

Routes read it themselves, because FastAPI would read a declared form before it checked the key.
"""

from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from starlette.datastructures import FormData, UploadFile

from app.api.http import spool
from app.domain.errors import InvalidInput
from app.domain.inputs.limits import MAX_FILE_BYTES, file_too_large

_EXAMPLES = {"patient_id": "A-1042", "eye": "OD", "acquired_at": "2024-03-05", "pixel_um": 11.3}


@asynccontextmanager
async def upload_form(request: Request) -> AsyncIterator[tuple[dict[str, object], Path]]:
    """The fields that are not empty, and the file under a name that lasts as long as the block."""
    async with request.form(max_files=1, max_fields=64) as form:
        file = _file(form)
        async with on_disk(iter(lambda: file.file.read(2**20), b"")) as path:
            yield {name: form[name] for name in form if name != "file" and form[name]}, path


@asynccontextmanager
async def on_disk(parts: Iterable[bytes]) -> AsyncIterator[Path]:
    """Child processes are handed a path, so that no whole file is ever in the API's memory."""
    with spool.folder() as folder:
        path = folder / "upload"
        with path.open("wb") as target:
            await run_in_threadpool(target.writelines, parts)
        yield path


def documented(model: type[BaseModel]) -> dict[str, Any]:
    """The form's part of the OpenAPI document. A list or an object is sent as text."""
    properties: dict[str, Any] = {"file": {"type": "string", "format": "binary"}}
    for name, field in model.model_json_schema()["properties"].items():
        typed = next(iter(field.get("anyOf", [field])))
        kept = {k: typed[k] for k in ("type", "enum") if k in typed}
        is_plain = (
            typed.get("type") in ("string", "number", "boolean") and "contentSchema" not in typed
        )
        about = {"description": field.get("description", "")}
        properties[name] = (kept if is_plain else {"type": "string"}) | about
        if name in _EXAMPLES:
            properties[name]["examples"] = [_EXAMPLES[name]]
    schema = {"type": "object", "properties": properties, "required": ["file"]}
    return {
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}
    }


def _file(form: FormData) -> UploadFile:
    counts = Counter(name for name, _ in form.multi_items())
    if twice := [name for name, count in counts.items() if count > 1]:
        raise InvalidInput("invalid_fields", f"{twice[0][:40]} was sent more than once.")
    file = form.get("file")
    if not isinstance(file, UploadFile):
        raise InvalidInput(
            "invalid_fields",
            "file is missing. Send multipart/form-data with a file, as in -F file=@NAME.",
        )
    if (file.size or 0) > MAX_FILE_BYTES:
        raise file_too_large()
    return file
