"""The pages for reading results: the worklist, a patient, and the clinic's statistics."""

from datetime import date
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response

from app.api.http.dependencies import Services
from app.api.ui.inputs import Reader
from app.api.ui.rendering import PageRoute, page
from app.domain.eye import Eye
from app.domain.inputs.parsing import Name, parse_inputs
from app.domain.triage import Concern
from app.domain.worklist import WorklistQuery
from app.services.history import outcomes, retakes, worklist
from app.services.intake import refusals
from app.services.outputs import views
from app.services.patients import merging, records

router = APIRouter(route_class=PageRoute)


@router.get("/ui")
def worklist_page(request: Request, caller: Reader, context: Services) -> Response:
    sent = {name: value.strip() for name, value in request.query_params.items()}
    # A search finds a patient whether or not their eyes are reviewed.
    sent["state"] = sent.get("state") or ("all" if sent.get("search") else "open")
    query = parse_inputs(WorklistQuery, sent)
    # This comes first, or a job that ends in between would leave a stale page that never reloads.
    waiting = worklist.is_filling(context, caller)
    found = worklist.search(context, caller, query)
    filters = urlencode(query.model_dump(exclude={"cursor", "limit"}, exclude_none=True))
    chosen = request.query_params.get("state", "")
    return page(
        request, "worklist", caller,
        found=found, query=query, filters=filters, state=chosen, waiting=waiting,
        refused_files=refusals.recent(context.db, caller.clinic_id),
        look_alikes=merging.look_alikes(context, caller).items,
        unexamined=records.without_exams(context, caller, query.search) if query.search else [],
    )  # fmt: skip


@router.get("/ui/patients/{patient_id:path}")
def patient_page(request: Request, patient_id: Name, caller: Reader, context: Services) -> Response:
    found = views.of_patient(context, caller, patient_id)
    return page(
        request, "patient", caller,
        view=found, record=found.record, patient_id=found.record.patient_id,
        eyes={side: found.eyes.get(side) for side in Eye}, look_alikes=found.look_alikes,
        waiting=not found.record.up_to_date,
    )  # fmt: skip


@router.get("/ui/service")
def service_page(request: Request, caller: Reader, context: Services) -> Response:
    today = caller.today
    since = date(today.year - 1, today.month, 1)
    reports = (retakes.QualityQuery(by=by, since=since) for by in ("device", "operator"))
    overdue = WorklistQuery(state="all", concern=Concern.OVERDUE, limit=20)
    return page(
        request, "service", caller,
        found=outcomes.of_clinic(context, caller), days_to_review=outcomes.DAYS_TO_REVIEW,
        overdue=worklist.search(context, caller, overdue),
        quality={q.by: retakes.quality_report(context, caller, q).items for q in reports},
    )  # fmt: skip
