"""/v1/worklist"""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from app.api.http.dependencies import Reader, Reviewer, Services, Viewer
from app.domain.exam import Page
from app.domain.eye import SpelledEye
from app.domain.inputs.parsing import Name
from app.domain.worklist import Entry, WorklistFilter, WorklistQuery
from app.reports.spreadsheet import worklist_csv
from app.services.history import worklist

router = APIRouter(tags=["worklist"])


class Mark(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reviewed: StrictBool = True
    evidence: str = Field("", max_length=64, description="That of the entry that was reviewed.")


class Csv(StreamingResponse):
    media_type = "text/csv"


@router.get("/v1/worklist")
def list_worklist(
    caller: Reader, context: Services, query: Annotated[WorklistQuery, Query()]
) -> Page[Entry]:
    """The worklist, with one entry for each eye, the most urgent first."""
    return worklist.search(context, caller, query)


@router.get("/v1/worklist.csv", response_class=Csv)
def export_worklist(
    caller: Viewer, context: Services, query: Annotated[WorklistFilter, Query()]
) -> Csv:
    """Every worklist entry that matches, as CSV for a spreadsheet."""
    headers = {"Content-Disposition": 'attachment; filename="worklist.csv"'}
    return Csv(worklist_csv(worklist.every(context, caller, query)), headers=headers)


@router.put("/v1/patients/{patient_id:path}/eyes/{eye}/review")
def mark_reviewed(
    patient_id: Name, eye: SpelledEye, mark: Mark, caller: Reviewer, context: Services
) -> Entry:
    """Close the eye's entry until there is new evidence, or open it again."""
    return worklist.mark(context, caller, patient_id, eye, mark.reviewed, mark.evidence)
