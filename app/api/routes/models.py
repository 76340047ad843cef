"""Routes for managing a clinic's models and training runs."""

from pathlib import Path as FilePath
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel, ConfigDict

from app.api.http import forms
from app.api.http.dependencies import Admin, Reader, Services
from app.domain.exam import Page
from app.domain.inputs.parsing import parse_inputs
from app.domain.models.runs import Run, RunRequest
from app.services.models import management, runs
from app.services.models.management import ModelSummary, Rescoring

router = APIRouter(tags=["models"])

Version = Annotated[
    str,
    Path(pattern="^[a-z0-9-]{1,40}$", description="A model's version, or a built-in one's name."),
]
_ZIP = "application/zip"


class _NoFields(BaseModel):
    model_config = ConfigDict(extra="forbid")


@router.get("/v1/models")
def list_models(caller: Reader, context: Services) -> Page[ModelSummary]:
    """List the clinic's own models and those shipped with Papilla, with their training data."""
    return management.list_all(context, caller)


@router.post("/v1/models", status_code=201, openapi_extra=forms.documented(_NoFields))
async def import_model(request: Request, caller: Admin, context: Services) -> ModelSummary:
    """Add a model from a zip of its folder. It scores no exam until it is activated."""

    def add(sent: dict[str, object], path: FilePath) -> ModelSummary:
        parse_inputs(_NoFields, sent)
        return management.add(context, caller, *context.readers.run(management.unpack, path))

    return await forms.with_upload(request, add)


@router.get("/v1/models/{version}")
def read_model(version: Version, caller: Reader, context: Services) -> ModelSummary:
    return management.get(context, caller, version)


@router.delete("/v1/models/{version}", status_code=204)
def delete_model(version: Version, caller: Admin, context: Services) -> None:
    """Delete a model. If it is in use, the clinic first returns to the previous model."""
    management.remove(context, caller, version)


@router.get(
    "/v1/models/{version}/bundle", response_class=Response, responses={200: {"content": {_ZIP: {}}}}
)
def export_model(version: Version, caller: Admin, context: Services) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{version}.zip"'}
    return Response(management.export(context, caller, version), 200, headers, _ZIP)


@router.post("/v1/models/{version}/activate")
def activate_model(version: Version, caller: Admin, context: Services) -> ModelSummary:
    """Score new exams with this model. Earlier results stay until they are rescored."""
    return management.activate(context, caller, version)


@router.post("/v1/models/{version}/rescore", status_code=202)
def rescore_exams(version: Version, caller: Admin, context: Services) -> Rescoring:
    """Use the active models to rescore every stored exam of the kind that this model scores."""
    return management.rescore(context, caller, version)


@router.post("/v1/models/{version}/roll-back", status_code=202)
def roll_back_model(version: Version, caller: Admin, context: Services) -> Rescoring:
    """Stop using this model, return to the previous one, and rescore the affected exams."""
    return management.roll_back(context, caller, version)


@router.post("/v1/models/{version}/validations", status_code=202)
def validate_model(version: Version, caller: Admin, context: Services) -> Run:
    """Start measuring a model's accuracy on the clinic's labelled exams, for each device.

    Follow the progress at /v1/training-runs.
    """
    return runs.start_validation(context, caller, version)


@router.post("/v1/training-runs", status_code=202)
def start_training_run(wanted: RunRequest, caller: Admin, context: Services) -> Run:
    """Train a model on the clinic's labelled exams, and compare it with the active model."""
    return runs.start(context, caller, wanted)


@router.get("/v1/training-runs")
def list_training_runs(caller: Admin, context: Services) -> Page[Run]:
    """List the last 200 training and validation runs, newest first."""
    return runs.latest(context, caller)


@router.get("/v1/training-runs/{run_id}")
def read_training_run(run_id: UUID, caller: Admin, context: Services) -> Run:
    return runs.get(context, caller, run_id)


@router.post("/v1/training-runs/{run_id}/cancel")
def cancel_training_run(run_id: UUID, caller: Admin, context: Services) -> Run:
    return runs.cancel(context, caller, run_id)
