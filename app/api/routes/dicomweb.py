"""STOW-RS (DICOM PS3.18, 10.5)."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request
from fastapi import Path as InPath
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from app.api.http import intake, related
from app.api.http.dependencies import Children, Services, Uploader
from app.domain.errors import InvalidInput, PapillaError, TooMany, Unavailable
from app.domain.inputs.limits import MAX_FILE_BYTES, file_too_large
from app.domain.inputs.scans import Sign
from app.services.intake import screening, uploads

router = APIRouter(tags=["dicomweb"])

Json = dict[str, Any]

_CANNOT_UNDERSTAND = 0xC000
_FAILURE_REASONS = {
    "duplicate_instance": 0x0111,
    "unsupported_sop_class": 0x0122,
    "too_large": 0xA700,
    "other_study": 0xA900,
    "unsupported_transfer_syntax": 0xC122,
    "not_a_height_map": 0xC001,
    "lossy_image": 0xC002,
    "invalid_fields": 0xC003,
    "contradiction": 0xC004,
}


class DicomJson(JSONResponse):
    media_type = "application/dicom+json"


_DOCUMENTED: Json = {
    "response_class": DicomJson,
    "responses": {
        status: {
            "description": text,
            "content": {DicomJson.media_type: {"schema": {"type": "object"}}},
        }
        for status, text in {200: "All stored", 202: "Some stored", 409: "None stored"}.items()
    },
    "openapi_extra": {
        "requestBody": {
            "required": True,
            "content": {"multipart/related": {"schema": {"type": "string", "format": "binary"}}},
        }
    },
}


class _Store:
    """An outage fails the whole request, which the sender repeats. That adds nothing twice."""

    def __init__(
        self,
        request: Request,
        caller: Uploader,
        context: Services,
        pools: Children,
        positive: Sign | None = None,
        backfill: bool = False,
    ) -> None:
        self._request, self._caller, self._context, self._pools = request, caller, context, pools
        self._sent = {"positive": positive, "backfill": backfill}

    async def all(self, study_uid: str | None) -> DicomJson:
        stored, failed = list[Json](), list[Json]()
        async with related.parts_of(self._request, "application/dicom") as paths:
            for path in paths:
                item = _named(*await self._pools.readers.run(screening.read_uids, path))
                try:
                    stored.append(
                        item | _element("00081190", "UR", await self._one(path, study_uid))
                    )
                except (TooMany, Unavailable):
                    raise
                except PapillaError as error:
                    reason = _FAILURE_REASONS.get(error.code, _CANNOT_UNDERSTAND)
                    why = _element("00081197", "US", reason) | _element(
                        "00204000", "LT", error.detail
                    )
                    failed.append(item | why)
        answer = _element("00081190", "UR")
        answer |= _element("00081198", "SQ", *failed) if failed else {}
        answer |= _element("00081199", "SQ", *stored) if stored else {}
        return DicomJson(answer, 200 if not failed else 202 if stored else 409)

    async def _one(self, path: Path, study_uid: str | None) -> str:
        """The address of its exam."""
        if path.stat().st_size > MAX_FILE_BYTES:
            raise file_too_large()
        if (instance := await intake.header(self._pools, path)) is None:
            raise InvalidInput("unreadable_file", "The part is not a DICOM file.")
        if study_uid not in (None, instance.study_uid):
            raise InvalidInput("other_study", "The instance belongs to another study.")
        context, caller = self._context, self._caller
        arrival = await intake.complete(context, self._pools, caller, self._sent, path, instance)
        receipt = await run_in_threadpool(uploads.accept, context, caller, arrival)
        return f"{self._request.base_url}v1/exams/{receipt.exam.id}"


Store = Annotated[_Store, Depends()]


@router.post("/dicomweb/studies", **_DOCUMENTED)
async def store_instances(store: Store) -> DicomJson:
    """Store DICOM instances. Each has its own outcome, and a resent one adds nothing."""
    return await store.all(None)


@router.post("/dicomweb/studies/{study_uid}", **_DOCUMENTED)
async def store_study(study_uid: Annotated[str, InPath(max_length=64)], store: Store) -> DicomJson:
    """The same, for the instances of one study."""
    return await store.all(study_uid)


def _named(class_uid: str, uid: str) -> Json:
    return _element("00081150", "UI", class_uid) | _element("00081155", "UI", uid)


def _element(tag: str, vr: str, *values: object) -> Json:
    return {tag: {"vr": vr, **({"Value": list(values)} if any(values) else {})}}
