"""The upload page: files, with a preview of tables, and values that are typed in."""

import hashlib
import json
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import unquote
from uuid import UUID

from fastapi import APIRouter, Query, Request, Response

from app.analysis import kinds
from app.api.http import forms
from app.api.http.dependencies import Services
from app.api.ui import csrf
from app.api.ui.pages import Uploader
from app.api.ui.rendering import PageRoute, go_to, page, patient_page
from app.api.ui.signing_in import Form
from app.domain.exam import Kind
from app.domain.eye import Eye
from app.domain.inputs.limits import MAX_IMPORT_BYTES
from app.domain.inputs.measurements import MEASURED_KINDS, MeasuredKind
from app.domain.visual_field import GRIDS
from app.formats import typed_in
from app.formats.contents import Family
from app.formats.tables.measurement_tables import COLUMN_GROUPS
from app.reports import presenters
from app.services.intake import devices, import_jobs, imports, measurements, previews

router = APIRouter(route_class=PageRoute)
_MOST_FIELDS, _NOT_READ = 1200, "-"


@router.get("/ui/upload")
def upload_page(
    request: Request, caller: Uploader, context: Services, patient: str = ""
) -> Response:
    return _upload_page(request, caller, context, {"patient_id": patient})


@router.post("/ui/upload")
async def upload(request: Request, caller: Uploader, context: Services) -> Response:
    """A scan leads to its exam and a zip to its import. A file of numbers is first previewed."""

    def take(form: dict[str, object], path: Path) -> Response:
        typed = {name: str(value) for name, value in csrf.checked(request, form).items()}
        accepted, sent = typed.pop("accepted", None), _with_mappings(typed)
        if accepted != (fingerprint := _fingerprint(path, sent)):
            found = previews.of_file(context, caller, sent, path)
            if isinstance(found, previews.Preview):
                return _upload_page(request, caller, context, typed, found, fingerprint)
            if found is not Family.ZIP:
                first, *others = (r.exam for r in imports.import_scan(context, caller, sent, path))
                return go_to(
                    patient_page(str(first.patient_id)) if others else f"/ui/exams/{first.id}"
                )
        return go_to(f"/ui/imports/{import_jobs.start(context, caller, sent, path).id}")

    return await forms.with_upload(request, take, MAX_IMPORT_BYTES, _MOST_FIELDS)


@router.get("/ui/imports/{import_id}")
def import_page(request: Request, import_id: UUID, caller: Uploader, context: Services) -> Response:
    job = import_jobs.get(context, caller, import_id, None)
    refused, stored = ([r for r in job.rows if bool(r.faults) is k][:200] for k in (True, False))
    waiting = not job.status.ended
    return page(request, "import", caller, job=job, refused=refused, stored=stored, waiting=waiting)


@router.get("/ui/typing")
def typing_page(
    request: Request,
    caller: Uploader,
    kind: Annotated[MeasuredKind, Query()],
    eye: Eye,
    grid: Literal["24-2", "30-2", "10-2"] = "24-2",
    patient: str = "",
) -> Response:
    usual = presenters.of(kind).usually_typed
    others = [name for name in kinds.measured(kind).RANGES if name not in usual]
    chart = typed_in.chart(grid, eye) if kind == Kind.VISUAL_FIELD else []
    return page(
        request, "typing", caller,
        kind=kind, eye=eye, grid=grid, patient_id=patient, usual=usual, others=others, chart=chart,
    )  # fmt: skip


@router.post("/ui/measurements")
def add_measurement(caller: Uploader, form: Form, context: Services) -> Response:
    to_the_patient = form.pop("to", None)
    exam = measurements.send_measurement(context, caller, typed_in.measurement(form), "").exam
    return go_to(patient_page(str(exam.patient_id)) if to_the_patient else f"/ui/exams/{exam.id}")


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
    """Gathers the preview's choices into `columns` and `values`. Their names hold the headers."""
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
    """Of the file and the choices, so that only what was previewed is stored."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(json.dumps(sent, sort_keys=True).encode())
    return digest.hexdigest()
