"""The pages for uploading files, previewing a table or zip, and reading an import's report."""

import hashlib
import json
from collections import defaultdict
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote
from uuid import UUID

from fastapi import APIRouter, Query, Request, Response

from app.api.http import forms
from app.api.http.dependencies import Services
from app.api.ui import csrf
from app.api.ui.inputs import Form, Uploader
from app.api.ui.rendering import PageRoute, go_to, page, patient_page
from app.domain.exam import Paging
from app.domain.inputs.limits import MAX_IMPORT_BYTES
from app.domain.inputs.measurements import MEASURED_KINDS
from app.domain.inputs.parsing import parse_inputs
from app.domain.visual_field import GRIDS
from app.formats import typed_in
from app.formats.tables.measurement_columns import COLUMN_GROUPS
from app.services.intake import devices, import_jobs, import_reports, imports, previews, withdrawals
from app.services.intake.import_reports import Listing

router = APIRouter(route_class=PageRoute)
_MOST_FIELDS, _NOT_READ = 1200, "-"


@router.get("/ui/upload")
def upload_page(
    request: Request, caller: Uploader, context: Services, patient: str = ""
) -> Response:
    return _upload_page(request, caller, context, {"patient_id": patient})


@router.post("/ui/upload")
async def upload(request: Request, caller: Uploader, context: Services) -> Response:
    """Receives a file from the upload page.

    A single scan is stored at once. A table or zip is imported once the user accepts a preview.
    """

    def take(form: dict[str, object], path: Path) -> Response:
        typed = typed_in.with_decimal_points(csrf.checked(request, form))
        accepted, sent = typed.pop("accepted", None), _with_mappings(typed)
        if accepted != (fingerprint := _fingerprint(path, sent)):
            if found := previews.of_file(context, caller, sent, path):
                return _upload_page(request, caller, context, typed, found, fingerprint)
            first, *others = (r.exam for r in imports.import_scan(context, caller, sent, path))
            return go_to(patient_page(str(first.patient_id)) if others else f"/ui/exams/{first.id}")
        return go_to(f"/ui/imports/{import_jobs.start(context, caller, sent, path).id}")

    return await forms.with_upload(request, take, MAX_IMPORT_BYTES, _MOST_FIELDS)


@router.get("/ui/imports")
def imports_page(
    request: Request, caller: Uploader, context: Services, query: Annotated[Paging, Query()]
) -> Response:
    found = import_reports.list_all(context, caller, query)
    return page(request, "imports", caller, found=found, only_refused=False)


@router.get("/ui/refused-imports")
def refused_imports_page(
    request: Request, caller: Uploader, context: Services, query: Annotated[Paging, Query()]
) -> Response:
    found = import_reports.list_all(context, caller, query, only_refused=True)
    return page(request, "imports", caller, found=found, only_refused=True)


@router.get("/ui/imports/{import_id}")
def import_page(
    request: Request,
    import_id: UUID,
    caller: Uploader,
    context: Services,
    listing: Listing = Listing.REFUSED,
    start: Annotated[int, Query(ge=0, lt=2**31)] = 0,
) -> Response:
    view = import_reports.for_its_page(context, caller, import_id, {listing: start})
    waiting = bool(view.unscored) or not view.job.status.ended
    return page(request, "import", caller, view=view, job=view.job, waiting=waiting)


@router.post("/ui/imports/{import_id}/withdraw")
def withdraw_import(import_id: UUID, caller: Uploader, form: Form, context: Services) -> Response:
    reason = parse_inputs(withdrawals.Withdrawal, form).reason
    withdrawals.withdraw(context, caller, import_id, reason)
    return go_to(f"/ui/imports/{import_id}")


def _upload_page(
    request: Request,
    caller: Uploader,
    context: Services,
    typed: dict[str, str],
    preview: previews.Preview | None = None,
    fingerprint: str = "",
) -> Response:
    return page(
        request, "upload", caller,
        devices=devices.list_all(context, caller).items, grids=GRIDS, kinds=MEASURED_KINDS,
        typed=typed, preview=preview, fingerprint=fingerprint, groups=COLUMN_GROUPS,
    )  # fmt: skip


def _with_mappings(typed: dict[str, str]) -> dict[str, object]:
    """Converts the choices on an import's preview page to the `columns` and `values` options.

    A form field named `column.HEADER` says what the column with that header holds. A form field
    named `code.TEXT` says whether TEXT in the eye column means the right or the left eye.
    """
    columns, codes = dict[str, str | None](), defaultdict[str, dict[str, str]](dict)
    sent: dict[str, object] = {}
    for name, value in typed.items():
        match name.split(".", 1):
            case ["column", title]:
                columns[unquote(title)] = None if value == _NOT_READ else value
            case ["code", cell]:
                codes["eye"][unquote(cell).strip()] = value
            case _:
                sent[name] = value
    mappings = {"columns": columns, "values": codes}
    return sent | {name: json.dumps(each) for name, each in mappings.items() if each}


def _fingerprint(path: Path, sent: dict[str, object]) -> str:
    """Hashes an upload and its options, to check that the import matches the preview."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(json.dumps(sent, sort_keys=True).encode())
    return digest.hexdigest()
